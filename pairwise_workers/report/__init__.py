"""One file for each output format."""

import os
from collections.abc import Callable
from pathlib import Path

from ..model.errors import InputError
from ..results.loading import load_result
from ..results.ranking import Ranking, load_ranking
from ..results.result import PairwiseResult
from .html import write_html, write_ranking_html
from .junit import write_junit
from .markdown import write_markdown, write_ranking_markdown
from .ranking import is_ranking
from .spreadsheet import write_csv, write_ranking_csv

FORMATS: dict[str, Callable[[PairwiseResult, Path], None]] = {
    ".html": write_html,
    ".htm": write_html,
    ".md": write_markdown,
    ".markdown": write_markdown,
    ".csv": write_csv,
    ".xml": write_junit,
}
RANKING_FORMATS: dict[str, Callable[[Ranking, Path | None, Path], None]] = {
    ".html": write_ranking_html,
    ".htm": write_ranking_html,
    ".md": write_ranking_markdown,
    ".markdown": write_ranking_markdown,
    ".csv": write_ranking_csv,
}
"""Each is also given the folder that has the ranking's results, if that is known."""


def write_report(result: PairwiseResult | Ranking | str | os.PathLike[str], output: str | os.PathLike[str]) -> Path:
    """Write a result or a ranking, or the file of one, in the format that `output`'s extension names."""
    output = Path(output)
    if (extension := output.suffix.lower()) not in FORMATS:
        raise InputError(f"Cannot tell which report {output} should be. End its name in .html, .md, .csv or .xml.")
    if not isinstance(result, PairwiseResult | Ranking):
        path = Path(result)
        result = load_ranking(path) if is_ranking(path) else load_result(path)
    if isinstance(result, PairwiseResult):
        FORMATS[extension](result, output)
    elif extension in RANKING_FORMATS:
        RANKING_FORMATS[extension](result, result.store_dir, output)
    else:
        raise InputError("A ranking has no gate, and so no JUnit report. End the name in .html, .md or .csv.")
    return output
