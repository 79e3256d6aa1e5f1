"""Reading result files: ours, of any format version so far, and AG2's."""

import json
import os
from pathlib import Path
from typing import Any

from ag2.eval import PairwiseCase

from ..model.errors import InputError, MissingFileError
from ..model.outcome import Failure
from ..model.spec import Inputs
from .result import FORMAT_VERSION, PairInfo, PairwiseResult, RunFacts


def load_result(path: str | os.PathLike[str]) -> PairwiseResult:
    """Open a result file of this package or a pairwise file of AG2's."""
    path = Path(path)
    try:
        document = json.loads(path.read_bytes())
        if document.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade pairwise-workers.")
        return _result(document, path)
    except FileNotFoundError:
        raise MissingFileError(f"There is no result file {path}.") from None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is not a pairwise result file: {reason}") from error


def _result(document: dict[str, Any], path: Path) -> PairwiseResult:
    facts = {name: document[name] for name in RunFacts.model_fields if name in document}
    inputs = Inputs(**{name: document[name] for name in Inputs.model_fields if name in document})
    return PairwiseResult(
        run_id=document["run_id"],
        label=document.get("label"),
        cases=tuple(PairwiseCase(**case) for case in document["cases"]),
        failures=tuple(Failure(**failure) for failure in document.get("failures", ())),
        pairs=tuple(PairInfo(**pair | {"tags": tuple(pair["tags"])}) for pair in document.get("pairs", ())),
        swapped_reasoning=dict(document.get("swapped_reasoning", ())),
        variant_a=document["variant_a"],
        variant_b=document["variant_b"],
        keys=tuple(document["keys"]),
        created_at=document["created_at"],
        duration_ms=document["duration_ms"],
        n_pairs=document["n_pairs"],
        store_dir=path.parent,
        facts=RunFacts(**facts, inputs=inputs),
    )
