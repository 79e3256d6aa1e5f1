"""`pairwise rank`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..model.errors import InputError
from .flags import COMPARATORS, JSON, LIMITS, PLACE, READING, RUN, START, VARIANTS, WORKERS, Flags, with_flags

if TYPE_CHECKING:
    from ..api import Submission
    from .choices import Choices

_NOT_HERE = ("stop_early", "a_value", "b_value")
_FLAGS = VARIANTS | COMPARATORS | PLACE | RUN | WORKERS | START | LIMITS | JSON | READING


@with_flags({name: flag for name, flag in _FLAGS.items() if name not in _NOT_HERE})
def rank(
    flags: Flags,
    sources: Annotated[
        list[str] | None,
        typer.Argument(help="Variants in any of run's forms, or NAME=VARIANT. Default: the run file's."),
    ] = None,
    suite: Annotated[str | None, typer.Option(metavar="FILE", help="The tasks: questions, references, tags.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="NAME", help="Compare the others with this one only.")] = None,
    best: Annotated[
        bool, typer.Option("--best", help="Look only for the best, and drop the others as soon as they are out.")
    ] = False,
    margin: Annotated[
        float | None,
        typer.Option(metavar="X", help="With --best: end once those left are this close to the leader. Default: 0.05."),
    ] = None,
    allow_missing: Annotated[
        bool,
        typer.Option("--allow-missing", help="With --best: the tasks that a variant lacks do not count against it."),
    ] = False,
) -> None:
    """Put several variants on one leaderboard."""
    from dataclasses import replace

    from ..api import prepare_ranking
    from ..sources import load_suite
    from .choices import choose
    from .launching import launch, request_of

    choices = choose(flags, suite=suite, best=best or None, margin=margin, allow_missing=allow_missing or None)
    command = choices.command
    if command.gate:
        raise InputError("A ranking has no gate. Take it out of the run file or the variables.")
    if margin is not None and not command.best:
        raise InputError("--margin says when --best may end with several variants left, so it goes with --best.")
    if allow_missing and not command.best:
        raise InputError("--allow-missing goes with --best. A whole ranking compares each two on the tasks they share.")

    async def prepare() -> "Submission":
        request = replace(request_of(choices, "", ""), options=choices.options)
        tasks = None if command.suite is None else load_suite(Path(command.suite), choices.reading)
        variants = _with_names(sources or [*command.variants], choices)
        return await prepare_ranking(
            variants, request, baseline, command.best, tasks, None, command.repeat, choices.reading
        )

    launch(choices, prepare)


def _with_names(sources: list[str], choices: "Choices") -> list[Any] | dict[str, Any]:
    from .variants import variants_of

    if len(sources) == 1 and sources[0] not in choices.command.variants:
        return list(sources)
    named = dict(
        text.partition("=")[::2]
        for text in sources
        if re.match(r"(?!https?://)[^=]+=", text) and not Path(text).exists()
    )
    if named and len(named) < len(sources):
        raise InputError("Write every source as NAME=PATH, each with a name of its own, or else none of them.")
    found = variants_of(choices, [*(named.values() or sources)])
    sides = [side for _, side in found]
    names: list[str | None] = [*named] or [name for name, _ in found]
    return sides if None in names else dict(zip(map(str, names), sides, strict=True))
