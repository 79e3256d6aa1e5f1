"""`pairwise report`, `export` and `diff`: the commands that read stored results."""

from pathlib import Path
from typing import Annotated

import typer

from ..model.text import printable, shorten

_SHOWN_CHANGES = 50


def report(
    result: Annotated[
        Path, typer.Argument(help="A result file, such as runs/RUN_ID.json, or a ranking's. AG2's work too.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .html, .md, .csv or .xml file. Default: HTML.")
    ] = None,
) -> None:
    """Write a result as a web page, as Markdown for a pull request, as CSV, or as JUnit XML for CI."""
    from ..report import write_report

    written = write_report(result, output or result.with_suffix(".html"))
    typer.echo(printable(f"Wrote {written}"))


def export(
    result: Annotated[str, typer.Argument(help="A result file for both sides, or runs/RUN_ID.json#b for one.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .jsonl or .csv file.")],
) -> None:
    """Write a run's questions and answers, a row for each answer."""
    from ..report.answers import export_answers

    typer.echo(printable(f"Wrote {export_answers(result, output)}"))


def diff(
    before: Annotated[Path, typer.Argument(help="The earlier run's result file.")],
    after: Annotated[Path, typer.Argument(help="The later run's.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every task that changed.")] = False,
) -> None:
    """Show which tasks B newly lost and newly won, between two runs over the same tasks."""
    from rich.console import Console

    from ..results.changes import changes_between
    from .summary import new_table, plain

    changes = changes_between(before, after)
    if as_json:
        typer.echo(changes.model_dump_json(indent=2))
        return
    console = Console()
    for caution in changes.cautions:
        console.print(plain(caution, "yellow"), soft_wrap=True)
    for key, found in changes.by_key.items():
        groups = {"lost": found.newly_lost, "won": found.newly_won, "tied": found.newly_tied}
        counts = ", ".join(f"{len(tasks):,} newly {what}" for what, tasks in groups.items())
        undecided = f", {found.undecided:,} not decided in both" if found.undecided else ""
        console.print(plain(f"{key}: {counts}, {found.unchanged:,} unchanged{undecided}", "bold"), soft_wrap=True)
        table = new_table("Now", "Before", "Task", "Question", text_columns=4)
        for task in (task for tasks in groups.values() for task in tasks[:_SHOWN_CHANGES]):
            question = shorten(" ".join((task.question or "").split()), 80)
            table.add_row(*map(plain, (task.after, task.before, task.task_id, question)))
        console.print(table if table.rows else "")
        if any(len(tasks) > _SHOWN_CHANGES for tasks in groups.values()):
            console.print(plain(f"The first {_SHOWN_CHANGES} of each kind are shown. --json has them all.", "dim"))
