"""A fleet's processes: `pairwise worker`, `pairwise flower` and `pairwise metrics`."""

import logging
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .flags import PLACE, Flags, with_flags

if TYPE_CHECKING:
    from ..model.settings import Settings

CONFIG = {"config": PLACE["config"]}
_LOOPBACK = "127.0.0.1"

Quiet = Annotated[bool, typer.Option("--quiet", help="Log warnings only.")]
Port = Annotated[int, typer.Option(metavar="N", help="The port to listen on.")]


def settings_from(flags: Flags, **arguments: Any) -> "Settings":
    """Only a run file needs `choose`, which imports AG2."""
    from ..model.settings import Settings

    if "config" not in flags and not os.environ.get("PAIRWISE_CONFIG"):
        return Settings(**{name: value for name, value in arguments.items() if value is not None})
    from .choices import choose

    return choose(flags, **arguments).settings


def _start_logging(settings: "Settings", quiet: bool) -> "Settings":
    from ..model.logs import configure_logging

    configure_logging(settings, level=logging.WARNING if quiet else logging.INFO)
    return settings


@with_flags(CONFIG)
def worker(
    flags: Flags,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Cases at a time. Default: 32.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="MODULE", help="Allow refs to this module and below. Repeatable.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The worker's name in Flower.")] = None,
    quiet: Quiet = False,
) -> None:
    """Serve the runs on PAIRWISE_REDIS_URL."""
    from ..worker.process import serve

    serve(_start_logging(settings_from(flags, worker_concurrency=concurrency, include=include), quiet), name)


@with_flags(CONFIG)
def flower(
    flags: Flags,
    port: Port = 5555,
    address: Annotated[str, typer.Option(metavar="IP", help="Beyond loopback, needs FLOWER_BASIC_AUTH.")] = _LOOPBACK,
    quiet: Quiet = False,
) -> None:
    """Serve Flower, the dashboard of runs, their cases and the workers."""
    from ..ops.flower.server import serve_flower

    serve_flower(_start_logging(settings_from(flags), quiet), address, port)


@with_flags(CONFIG)
def metrics(
    flags: Flags,
    port: Port = 9555,
    address: Annotated[str, typer.Option(metavar="IP", help="It has no login, and shows counts only.")] = _LOOPBACK,
    quiet: Quiet = False,
) -> None:
    """Serve the fleet's metrics to Prometheus, and its outstanding work to an autoscaler."""
    from ..ops.exporter import serve_metrics

    serve_metrics(_start_logging(settings_from(flags), quiet), address, port)
