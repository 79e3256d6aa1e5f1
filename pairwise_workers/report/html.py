"""One HTML page that needs nothing else. Its templates, styles and scripts are in `page/`."""

from pathlib import Path

from markupsafe import Markup

from ..results.files import replacing
from ..results.provenance import questions_asked
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from .bundle import Bundle, bundle_of
from .filters import Links
from .ranking import ranking_html, results_of
from .summary import details_html, summary_html
from .templates import content_policy, render


def write_html(result: PairwiseResult, path: Path) -> None:
    title = f"{result.variant_b} against {result.variant_a}"
    _write(path, title, summary_html(result, Links()), bundle_of({"": result}), details_html(result))


def write_ranking_html(ranking: Ranking, folder: Path | None, path: Path) -> None:
    results, problems = results_of(ranking, folder)
    asked = next(map(questions_asked, results.values()), {})
    bundle, above = bundle_of(results), ranking_html(ranking, lambda run_id: Links(run=run_id), asked)
    bundle = bundle._replace(problems=[*problems, *bundle.problems])
    _write(path, f"Ranking {ranking.ranking_id}", above, bundle, Markup())


def _write(path: Path, title: str, above: Markup, bundle: Bundle, below: Markup) -> None:
    policy = content_policy(served=False)
    page = render("report.html", title=title, above=above, bundle=bundle, below=below, links=Links(), policy=policy)
    with replacing(path) as file:
        file.write(page.encode())
