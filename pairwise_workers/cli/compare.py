"""`pairwise compare` and `pairwise run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import InputError
from .flags import COMPARATORS, LABELS, LIMITS, NAMES, OUTPUT, PLACE, READING, RUN, START, WORKERS, Flags, with_flags

if TYPE_CHECKING:
    from ..api import Submission

_SHARED = (COMPARATORS, PLACE, RUN, WORKERS, NAMES, START, LIMITS, OUTPUT)


@with_flags(*_SHARED, LABELS, READING)
def compare(
    flags: Flags,
    a: Annotated[str | None, typer.Argument(help="A's answers: a file, folder or glob. Alone, it holds both.")] = None,
    b: Annotated[str | None, typer.Argument(help="B's answers.")] = None,
    suite: Annotated[str | None, typer.Option(metavar="FILE", help="The tasks: questions, references, tags.")] = None,
) -> None:
    """Compare two sets of answers or traces."""
    from ..api import prepare_comparison
    from .choices import choose
    from .launching import launch, request_of

    choices = choose(flags, a=a, b=b, suite=suite)

    async def prepare() -> "Submission":
        source_a, source_b, tasks = choices.open_files()
        return await prepare_comparison(source_a, source_b, tasks, request_of(choices, source_a.name, source_b.name))

    launch(choices, prepare)


@with_flags(
    *_SHARED,
    {
        name: READING[name]
        for name in (
            *("suite_id_field", "suite_input_field", "reference_field", "context_field", "keep_thinking"),
            *("encoding", "sheet", "skip_bad_records", "reference_file", "ignore_images"),
        )
    },
)
def run(
    flags: Flags,
    suite: Annotated[str | None, typer.Argument(help="A file of tasks, or one prompt.")] = None,
    variant_a: Annotated[str | None, typer.Option(metavar="MODULE:NAME", help="An AG2 agent, or its factory.")] = None,
    variant_b: Annotated[str | None, typer.Option(metavar="MODULE:NAME", help="Likewise for B.")] = None,
) -> None:
    """Run two agents over a suite, and compare what they do."""
    from ..api import prepare_suite
    from ..sources import load_suite
    from .choices import choose
    from .comparators import named
    from .launching import launch, request_of

    choices = choose(flags, suite=suite, variant_a=variant_a, variant_b=variant_b)
    command = choices.command

    async def prepare() -> "Submission":
        if command.suite is None or command.variant_a is None or command.variant_b is None:
            raise InputError(
                "Name a suite and both agents: pairwise run SUITE --variant-a module:name --variant-b module:name."
            )
        a, b = named(command.variant_a), named(command.variant_b)
        names = [getattr(side, "target", str(side)).rpartition(":")[2] for side in (a, b)]
        request = request_of(choices, *(names if names[0] != names[1] else ("A", "B")))
        return await prepare_suite(load_suite(command.suite, choices.reading), a, b, None, request)

    launch(choices, prepare)
