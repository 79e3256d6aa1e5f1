"""`pairwise labels`: a blinded sample goes out to people, and their labels come back into the result."""

from pathlib import Path
from typing import Annotated

import typer

from ..model.text import printable
from .help import HelpCommand, HelpGroup

labels = typer.Typer(cls=HelpGroup, help="Check a judge against people's labels.", no_args_is_help=True)

ResultFile = Annotated[Path, typer.Argument(help="A result file, such as runs/RUN_ID.json.")]
KeyFile = Annotated[
    Path | None, typer.Option(help="The file that unblinds the sheet. Default: the sheet's name, ending in .key.json.")
]


@labels.command(cls=HelpCommand)
def export(
    result: ResultFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The sheet: .csv or .jsonl.")] = Path("labels.csv"),
    size: Annotated[int, typer.Option("--size", "-n", help="How many tasks to draw.")] = 100,
    seed: Annotated[int | None, typer.Option(help="Draw the same sample every time.")] = None,
    criterion: Annotated[
        str | None, typer.Option(metavar="KEY", help="Ask only this comparator's criterion. Default: every judge's.")
    ] = None,
    key_file: KeyFile = None,
) -> None:
    """Write a blinded random sample for people to label, and the key that unblinds it."""
    from ..report.label_sheet import export_labels
    from ..results.wording import count

    sheet, key_file, rows = export_labels(result, output, size=size, seed=seed, criterion=criterion, key_file=key_file)
    lines = (
        f"Wrote {count(rows, 'row')} to {sheet}. Have someone put 1, 2 or tie in its column 'preferred'.",
        f"Keep {key_file} from them: it says which response is whose.",
        f"Then run: pairwise labels add {result} {sheet}",
    )
    typer.echo(printable("\n".join(lines)))


@labels.command(cls=HelpCommand)
def add(
    result: ResultFile,
    sheet: Annotated[Path, typer.Argument(help="The filled-in sheet in any table format, or one of AG2's manifests.")],
    key: Annotated[str, typer.Option(metavar="NAME", help="Whose labels they are. Give each person a name.")] = "human",
    criterion: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Read only this criterion; or say which it is, if the sheet names none."),
    ] = None,
    key_file: KeyFile = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save here and leave RESULT as it is.")] = None,
) -> None:
    """Add people's labels to a result, and show whether its judges can stand in for them."""
    from rich.console import Console

    from ..comparators.labels import replaced_sentence, with_sheet
    from ..results.loading import load_result
    from .summary import print_summary

    labelled, replaced = with_sheet(load_result(result), sheet, key, criterion, key_file)
    labelled.write(output or result)
    print_summary(labelled, Console())
    typer.echo(printable(f"Saved {output or result}"))
    if replaced:
        cure = f"To keep both, add the earlier sheet again: pairwise labels add {output or result} SHEET --key NAME"
        typer.echo(printable(f"{replaced_sentence(replaced, key)} {cure}"))
