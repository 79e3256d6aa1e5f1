"""What every report of a ranking needs, and the part of a page that is about the ranking as a whole."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from markupsafe import Markup

from ..model.errors import InputError, MissingFileError
from ..results.loading import load_result
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from .filters import Links
from .templates import render

_OPENING = re.compile(r'\s*\{\s*"format_version":\s*\d+,\s*"ranking_id"')


def is_ranking(path: Path) -> bool:
    """By its name, or else by its first fields: what `pairwise rank --json` prints may be saved under any name."""
    opening = b""
    with suppress(OSError), path.open("rb") as file:  # Whichever loader comes next names the cause.
        opening = file.read(400)
    text = opening.decode(json.detect_encoding(opening), errors="ignore")
    return path.name.endswith(".ranking.json") or _OPENING.match(text) is not None


def results_of(ranking: Ranking, folder: Path | None) -> tuple[dict[str, PairwiseResult], list[str]]:
    """The result of each two variants that met, by run id, and the reasons why any are lacking."""
    if folder is None:
        return {}, ["The ranking had no store_dir, so its cases were not kept."]
    results, problems = {}, []
    for run in ranking.runs:
        name = Path(f"{run.run_id}.json").name
        try:
            results[run.run_id] = load_result(folder / name)
        except MissingFileError:
            problems.append(f"Some cases are kept in {name}, which is not beside the ranking.")
        except InputError as error:
            problems.append(str(error))
    return results, problems


def ranking_html(ranking: Ranking, links_of_run: Callable[[str], Links], asked: Mapping[str, str] = {}) -> Markup:
    """Each comparator's leaderboard, findings and win matrix. A cell of the matrix leads to its run's cases.

    `asked` is `questions_asked` of any of its results.
    """
    links = {(run.variant_a, run.variant_b): links_of_run(run.run_id) for run in ranking.runs}
    links |= {(b, a): found for (a, b), found in links.items()}
    return render("ranking.html", ranking=ranking, links=links, asked=asked)
