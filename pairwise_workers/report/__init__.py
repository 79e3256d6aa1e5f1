"""One file for each output format."""

import os
from collections.abc import Callable
from pathlib import Path

from ..model.errors import InputError
from ..results.loading import load_result
from ..results.result import PairwiseResult
from .html import write_html
from .junit import write_junit
from .markdown import write_markdown
from .spreadsheet import write_csv

FORMATS: dict[str, Callable[[PairwiseResult, Path], None]] = {
    ".html": write_html,
    ".htm": write_html,
    ".md": write_markdown,
    ".markdown": write_markdown,
    ".csv": write_csv,
    ".xml": write_junit,
}


def write_report(result: PairwiseResult | str | os.PathLike[str], output: str | os.PathLike[str]) -> Path:
    """Write a result, or the result file at a path, in the format that `output`'s extension names."""
    output = Path(output)
    if (write := FORMATS.get(output.suffix.lower())) is None:
        raise InputError(f"Cannot tell which report {output} should be. End its name in .html, .md, .csv or .xml.")
    write(result if isinstance(result, PairwiseResult) else load_result(result), output)
    return output
