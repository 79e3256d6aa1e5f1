"""`pairwise report`."""

from pathlib import Path
from typing import Annotated

import typer

from ..model.text import printable


def report(
    result: Annotated[Path, typer.Argument(help="A result file, such as runs/RUN_ID.json. AG2's files work too.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .html, .md or .csv file. Default: HTML beside the result.")
    ] = None,
) -> None:
    """Write a result as a web page, as Markdown for a pull request, or as CSV."""
    from ..report import write_report
    from ..results.loading import load_result

    written = write_report(load_result(result), output or result.with_suffix(".html"))
    typer.echo(printable(f"Wrote {written}"))
