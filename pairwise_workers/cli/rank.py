"""`pairwise rank`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..model.errors import InputError
from .exits import Exit
from .flags import COMPARATORS, JSON, LIMITS, PLACE, READING, RUN, START, VARIANTS, WORKERS, Flags, with_flags

if TYPE_CHECKING:
    from rich.console import Console

    from ..results.ranking import Leaderboard, Meeting, Ranking
    from .choices import Choices

_NOT_HERE = ("stop_early", "detach", "dry_run", "sample", "a_value", "b_value")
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
) -> None:
    """Put several variants on one leaderboard."""
    import asyncio

    from rich.console import Console

    from ..api import rank as rank_sources
    from ..model.status import Status
    from ..results.ranking import ranking_path
    from ..sources import load_suite
    from .choices import choose
    from .closing import short_path
    from .comparators import comparators_of
    from .progress import showing_progress
    from .summary import plain

    choices = choose(flags, suite=suite)
    command = choices.command
    if command.dry_run or command.detach or command.gate:
        raise InputError(
            "A ranking has no dry run, detaching or gate. Take those out of the run file or the variables."
        )
    with showing_progress(choices.settings) as on_status:
        ranking = asyncio.run(
            rank_sources(
                _with_names(sources or [*command.variants], choices),
                repeats=command.repeat,
                comparators=comparators_of(command),
                store_dir=command.folder,
                baseline=baseline,
                suite=None if command.suite is None else load_suite(Path(command.suite), choices.reading),
                concurrency=command.concurrency,
                run_id=command.run_id,
                label=command.label,
                options=choices.options,
                settings=choices.settings,
                read_options=choices.reading,
                on_status=on_status,
            )
        )
    console = Console(stderr=command.as_json)
    if command.as_json:
        typer.echo(ranking.model_dump_json(indent=2))
    else:
        print_ranking(ranking, console)
    console.print(plain(f"Saved {short_path(ranking_path(command.folder, ranking.ranking_id))}"), soft_wrap=True)
    if ranking.status is not Status.COMPLETE or not all(board.standings for board in ranking.leaderboards.values()):
        raise typer.Exit(Exit.RUN_FAILED)


def _with_names(sources: list[str], choices: "Choices") -> list[Any] | dict[str, Any]:
    """Answers go on as their paths, since a file is read anew beside each other file."""
    from ..variants.variant import Variant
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
    sides = [side if isinstance(side, Variant) else getattr(side, "path", side) for _, side in found]
    names: list[str | None] = [*named] or [name for name, _ in found]
    return sides if None in names else dict(zip(map(str, names), sides, strict=True))


def print_ranking(ranking: "Ranking", console: "Console") -> None:
    from ..results.wording import count, usage_sentence
    from .summary import plain

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    for key, board in ranking.leaderboards.items():
        say(f"{key}: {count(len(ranking.variants), 'variant')}, {count(len(ranking.runs), 'run')}", "bold")
        _print_board(board, console)
        say("Each row's win rate against the numbered variant. * holds after allowing for the number of runs.", "dim")
        for caution in board.cautions:
            say(caution, "yellow")
        console.print()
    for caution in ranking.cautions:
        say(caution, "yellow")
    if usage := usage_sentence(ranking.usage):
        say(f"Usage: {usage}")


def _print_board(board: "Leaderboard", console: "Console") -> None:
    from .summary import new_table, plain

    if board.standings:
        table = new_table("#", "Variant", "Rating", "95% interval", "Strength", text_columns=2)
        for place, standing in enumerate(board.standings, 1):
            low, high = standing.interval
            figures = f"{standing.rating:.0f}", f"{low:.0f} to {high:.0f}", f"{standing.strength:.3f}"
            table.add_row(*map(plain, (str(place), standing.variant, *figures)))
        console.print(table)
    names = [standing.variant for standing in board.standings] or list(board.matrix)
    places = {name: str(place) for place, name in enumerate(names, 1)}
    per_table = max(1, (console.width - 36) // 9)  # A wide matrix goes out in parts, each with whole figures.
    for start in range(0, len(names), per_table):
        rivals = names[start : start + per_table]
        table = new_table("#", "Variant", *(f"vs {places[rival]}" for rival in rivals), text_columns=2)
        for name in names:
            table.add_row(*map(plain, (places[name], name, *(_cell(board.matrix[name].get(r)) for r in rivals))))
        console.print(table)


def _cell(meeting: "Meeting | None") -> str:
    from ..results.wording import percent

    return "" if meeting is None else ("*" if meeting.better else "") + percent(meeting.win_rate)
