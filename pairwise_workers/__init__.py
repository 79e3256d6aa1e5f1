"""Is agent B better than agent A? AG2's pairwise evaluation, on any number of Celery workers.

Names are imported on first use, so that `pairwise --help` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .model.version import __version__

if TYPE_CHECKING:
    from .api import (
        attach as attach,
        evaluate_pairwise as evaluate_pairwise,
        explain as explain,
        rank as rank,
        run_pairwise as run_pairwise,
        submit as submit,
        submit_ranking as submit_ranking,
        submit_suite as submit_suite,
    )
    from .comparators.free import (
        Contains as Contains,
        ExactMatch as ExactMatch,
        Faster as Faster,
        FewerTokens as FewerTokens,
        NoErrors as NoErrors,
        Shorter as Shorter,
    )
    from .comparators.judge import pairwise_judge as pairwise_judge
    from .comparators.labels import add_labels as add_labels, human_labels as human_labels
    from .comparators.scorer import from_scorer as from_scorer
    from .llm.keys import key_from as key_from
    from .model.errors import (
        InputError as InputError,
        PairwiseError as PairwiseError,
        RunError as RunError,
        RunLostError as RunLostError,
        RunRefusedError as RunRefusedError,
        SaveError as SaveError,
        StorageError as StorageError,
    )
    from .model.events import PairwiseFailed as PairwiseFailed
    from .model.options import Price as Price, RunOptions as RunOptions
    from .model.outcome import Failure as Failure
    from .model.refs import ref as ref
    from .model.settings import Settings as Settings
    from .model.status import RunStatus as RunStatus, Status as Status
    from .report import write_report as write_report
    from .report.answers import export_answers as export_answers
    from .report.label_sheet import export_labels as export_labels
    from .results.changes import changes_between as changes_between
    from .results.gate import GateResult as GateResult
    from .results.loading import load_result as load_result
    from .results.ranking import Ranking as Ranking, load_ranking as load_ranking
    from .results.result import PairwiseResult as PairwiseResult
    from .results.verdict import Verdict as Verdict
    from .runs.handle import Run as Run
    from .sources import load_suite as load_suite, open_pair as open_pair, open_source as open_source
    from .variants.function import function_variant as function_variant
    from .variants.http import http_variant as http_variant
    from .variants.prompt import prompt_variant as prompt_variant

_EXPORTS = {
    ".api": (
        "attach",
        "evaluate_pairwise",
        "explain",
        "rank",
        "run_pairwise",
        "submit",
        "submit_ranking",
        "submit_suite",
    ),
    ".comparators.free": ("Contains", "ExactMatch", "Faster", "FewerTokens", "NoErrors", "Shorter"),
    ".comparators.judge": ("pairwise_judge",),
    ".llm.keys": ("key_from",),
    ".comparators.labels": ("add_labels", "human_labels"),
    ".comparators.scorer": ("from_scorer",),
    ".runs.handle": ("Run",),
    ".model.errors": (
        "InputError",
        "PairwiseError",
        "RunError",
        "RunLostError",
        "RunRefusedError",
        "SaveError",
        "StorageError",
    ),
    ".model.events": ("PairwiseFailed",),
    ".model.options": ("Price", "RunOptions"),
    ".model.outcome": ("Failure",),
    ".model.refs": ("ref",),
    ".model.settings": ("Settings",),
    ".model.status": ("RunStatus", "Status"),
    ".report": ("write_report",),
    ".report.label_sheet": ("export_labels",),
    ".results.gate": ("GateResult",),
    ".results.loading": ("load_result",),
    ".results.ranking": ("Ranking", "load_ranking"),
    ".results.result": ("PairwiseResult",),
    ".results.verdict": ("Verdict",),
    ".sources": ("load_suite", "open_pair", "open_source"),
    ".variants.function": ("function_variant",),
    ".variants.http": ("http_variant",),
    ".variants.prompt": ("prompt_variant",),
    ".report.answers": ("export_answers",),
    ".results.changes": ("changes_between",),
    # AG2's vocabulary, so that a script moves here by changing its import.
    "ag2.eval": (
        *("Agreement", "DirectoryTraceSource", "InMemoryTraceSource", "PairwiseCase", "PairwiseComparator"),
        *("PairwiseOutcome", "PairwiseRunResult", "Suite", "Task", "Trace", "TraceRef", "TraceSource", "WinRate"),
    ),
    "ag2.eval.events": ("PairwiseCompared", "PairwiseCompleted", "PairwiseStarted"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
