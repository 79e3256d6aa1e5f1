"""`pairwise compare` and `pairwise run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import InputError
from .flags import (
    COMPARATORS,
    LABELS,
    LIMITS,
    NAMES,
    OUTPUT,
    PLACE,
    READING,
    RUN,
    START,
    VARIANTS,
    WORKERS,
    Flags,
    with_flags,
)

if TYPE_CHECKING:
    from ..api import Submission

_SHARED = (COMPARATORS, PLACE, RUN, WORKERS, NAMES, START, LIMITS, OUTPUT)
_FORMS = (
    "A prompt file (old.txt), a model (openai/gpt-4o-mini), an agent or function (module:name), an endpoint "
    "(https://host/ask), or answers that exist (answers.csv, runs/week1.json#b)."
)


@with_flags(*_SHARED, LABELS, READING)
def compare(
    flags: Flags,
    a: Annotated[
        str | None, typer.Argument(help="A's answers: a file, folder, glob or RESULT#b. Alone, it holds both.")
    ] = None,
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
    VARIANTS,
    *_SHARED,
    {name: flag for name, flag in READING.items() if name not in ("a_field", "b_field", "a_value", "b_value")},
)
def run(
    flags: Flags,
    suite: Annotated[str | None, typer.Argument(help="A file of tasks, or one prompt.")] = None,
    variant_a: Annotated[str | None, typer.Option(metavar="VARIANT", help=_FORMS)] = None,
    variant_b: Annotated[str | None, typer.Option(metavar="VARIANT", help="Likewise for B, the new one.")] = None,
) -> None:
    """Ask two variants the tasks of a suite, and compare their answers."""
    from ..api import prepare_suite
    from ..sources import load_suite
    from .choices import choose
    from .launching import launch, request_of
    from .variants import variants_of

    choices = choose(flags, suite=suite, variant_a=variant_a, variant_b=variant_b)
    command = choices.command
    chosen = [side for side in (command.variant_a, command.variant_b) if side is not None] or [*command.variants]

    async def prepare() -> "Submission":
        if command.suite is None or len(chosen) != 2:
            raise InputError(
                "Name a suite and both variants, as in: pairwise run questions.csv --variant-a old.txt --variant-b "
                "new.txt --model openai/gpt-4o-mini. For more than two, use pairwise rank."
            )
        tasks = load_suite(command.suite, choices.reading)
        (name_a, a), (name_b, b) = variants_of(choices, chosen)
        return await prepare_suite(tasks, a, b, None, request_of(choices, name_a or "A", name_b or "B"), command.repeat)

    launch(choices, prepare)
