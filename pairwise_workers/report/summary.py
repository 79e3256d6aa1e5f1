"""The parts of a page that are about a result as a whole. Each depends on its arguments alone, so it can be kept."""

from markupsafe import Markup

from ..results.cautions import key_cautions, run_cautions
from ..results.provenance import questions_asked, subjects
from ..results.result import PairwiseResult
from ..results.trust_wording import labellers, trust_warnings
from .filters import Links
from .length_plot import length_groups
from .templates import render


def summary_html(result: PairwiseResult, links: Links) -> Markup:
    """Above the cases: the verdicts, the gate, cautions and plots."""
    sample, judged = result.sample(), result.judged_keys
    return render(
        "summary.html",
        result=result,
        links=links,
        asked=questions_asked(result),
        run_cautions=list(run_cautions(result)),
        key_cautions={key: list(key_cautions(result, key)) if key in judged else [] for key in result.keys},
        trust_warnings=trust_warnings(result),
        labellers=labellers,
        lengths={key: length_groups(sample, column) for column, key in enumerate(result.keys) if key in judged},
    )


def details_html(result: PairwiseResult, max_missing: int | None = None) -> Markup:
    """Below the cases: up to `max_missing` ids of the tasks that a side lacks, what was judged, and the cost."""
    return render(
        "details.html", result=result, subjects=subjects(result), unmatched=result.unmatched, max_missing=max_missing
    )
