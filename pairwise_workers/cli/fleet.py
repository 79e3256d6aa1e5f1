"""`pairwise worker` and `pairwise flower`."""

import logging
from typing import Annotated

import typer

from .flags import PLACE, Flags, with_flags


@with_flags({"config": PLACE["config"]})
def worker(
    flags: Flags,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Cases at a time. Default: 32.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="MODULE", help="Allow refs to this module and below. Repeatable.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The worker's name in Flower.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log warnings only.")] = False,
) -> None:
    """Serve the runs on PAIRWISE_REDIS_URL."""
    from ..engine.logs import configure_logging
    from ..engine.worker import serve
    from .choices import choose

    settings = choose(flags, worker_concurrency=concurrency, include=include).settings
    configure_logging(settings, level=logging.WARNING if quiet else logging.INFO)
    serve(settings, name)


def flower(port: Annotated[int, typer.Option(metavar="N")] = 5555) -> None:
    """Serve Flower, the dashboard of Celery's tasks and workers."""
    from ..engine.flower import serve_flower
    from ..model.settings import Settings

    serve_flower(Settings(), port)
