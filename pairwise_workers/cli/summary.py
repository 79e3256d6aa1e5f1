"""The closing table. Everything goes to rich as `Text`, so that nothing a user wrote is read as markup."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..model.status import Status
from ..model.text import printable

if TYPE_CHECKING:
    from ..results.cautions import Caution
    from ..results.result import PairwiseResult

_STYLES = {"b": "bold green", "a": "bold red", "inconclusive": "bold yellow"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def new_table(*headings: str, text_columns: int = 1) -> Table:
    """Names on the left, figures on the right. A narrow terminal folds a cell, and never cuts a number short."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        table.add_column(plain(heading), justify="left" if number < text_columns else "right", overflow="fold")
    return table


def print_summary(result: "PairwiseResult", console: Console) -> None:
    from ..results import wording
    from ..results.summary import closing_remarks, key_remarks, title

    table = new_table("Comparator", "B", "Ties", "A", "Failed", "B's win rate", "95% interval", "p")
    for key, verdict in result.verdicts.items():
        table.add_row(*map(plain, (key, *wording.cells(verdict)[1:])))
    console.print(plain(title(result), "bold"), soft_wrap=True)
    console.print(table)
    for key in result.judged_keys:
        verdict = result.verdicts[key]
        claim = plain(f"{wording.claim(result, key)}.", _STYLES[verdict.decision])
        console.print(Text.assemble(plain(f"{key}: ", "bold"), claim, " ", wording.evidence(verdict)), soft_wrap=True)
        _print_cautions(key_remarks(result, key), console, indent=2)
        console.print()
    _print_cautions(closing_remarks(result), console, indent=0)


def _print_cautions(cautions: Iterable["Caution"], console: Console, indent: int) -> None:
    for caution in cautions:
        topic = plain(f"{caution.topic}: ", "yellow" if caution.serious else "dim")
        console.print(Text.assemble(" " * indent, topic, plain(caution.text)), soft_wrap=True)


def to_go_on(run_id: str, status: Status, flags: str = "") -> str:
    more = " with a larger --max-tokens or --max-cost" if status is Status.BUDGET_EXHAUSTED else ""
    return f"To go on: pairwise resume {run_id}{flags}{more}"


def short_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
