"""How a command that has a ranking ends: the leaderboards or the JSON, and the exit status."""

from collections.abc import Sequence

import typer
from rich.console import Console

from ..model.errors import InputError
from ..results.ranking import Leaderboard, Meeting, Ranking, ranking_path
from ..results.wording import count, percent, usage_sentence
from .choices import Command
from .exits import Exit
from .summary import new_table, plain, short_path, to_go_on


def close_with_ranking(ranking: Ranking, command: Command, *, quiet: bool = False, savings: Sequence[str] = ()) -> None:
    """`quiet` leaves stdout alone."""
    console = Console(stderr=command.as_json or quiet)
    if command.as_json and not quiet:
        typer.echo(ranking.model_dump_json(indent=2))
    else:
        print_ranking(ranking, console)
    for saving in savings:
        console.print(plain(saving, "dim"), soft_wrap=True)
    if ranking.store_dir is not None:
        console.print(plain(f"Saved {short_path(ranking_path(ranking.store_dir, ranking.ranking_id))}"), soft_wrap=True)
    if command.gate:
        raise InputError("A ranking has no gate. Apply one to the result of two of its variants.")
    if ranking.status.is_cut_short:
        console.print(plain(to_go_on(ranking.ranking_id, ranking.status)), soft_wrap=True)
    has_nothing = not all(board.standings for board in ranking.leaderboards.values())
    if ranking.status.is_cut_short or (ranking.status.ended and has_nothing):
        raise typer.Exit(Exit.RUN_FAILED)


def print_ranking(ranking: Ranking, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    for key, board in ranking.leaderboards.items():
        say(f"{key}: {count(len(ranking.variants), 'variant')}, {count(len(ranking.runs), 'meeting')}", "bold")
        for finding in board.findings:
            say(finding)
        _print_board(board, console)
        say("Each row's win rate against the numbered variant. * holds after allowing for all the meetings.", "dim")
        for caution in board.cautions:
            say(caution, "yellow")
        console.print()
    for caution in ranking.cautions:
        say(caution, "yellow")
    if ranking.cause and ranking.status.is_cut_short:
        say(f"Cause: {ranking.cause}", "yellow")
    if usage := usage_sentence(ranking.usage):
        say(f"Usage: {usage}")


def _print_board(board: Leaderboard, console: Console) -> None:
    if board.standings:
        table = new_table("#", "Variant", "Rating", "95% interval", "Strength", text_columns=2)
        for place, standing in enumerate(board.standings, 1):
            low, high = standing.interval
            figures = f"{standing.rating:.0f}", f"{low:.0f} to {high:.0f}", f"{standing.strength:.3f}"
            table.add_row(*map(plain, (str(place), standing.variant, *figures)))
        console.print(table)
    names = board.order
    places = {name: str(place) for place, name in enumerate(names, 1)}
    per_table = max(1, (console.width - 36) // 9)  # A wide matrix goes out in parts, each with whole figures.
    for start in range(0, len(names), per_table):
        rivals = names[start : start + per_table]
        table = new_table("#", "Variant", *(f"vs {places[rival]}" for rival in rivals), text_columns=2)
        for name in names:
            table.add_row(*map(plain, (places[name], name, *(_cell(board.matrix[name].get(r)) for r in rivals))))
        console.print(table)


def _cell(meeting: Meeting | None) -> str:
    return (
        ""
        if meeting is None or not meeting.n + meeting.failed
        else ("*" if meeting.better else "") + percent(meeting.win_rate)
    )
