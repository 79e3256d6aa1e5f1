"""The little that the list of runs and a label's history need of a result."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..model.frozen import Frozen
from ..model.status import Status
from ..model.usage import Spend
from ..results import wording
from ..results.cautions import key_cautions, run_cautions
from ..results.files import replacing
from ..results.provenance import questions_asked
from ..results.result import PairwiseResult
from ..results.verdict import Estimate


class Version(NamedTuple):
    """Of the files that a result is read from."""

    result: str
    labels: str


class Summary(Frozen):
    version: Version
    label: str | None
    created_at: str
    status: Status
    variant_a: str
    variant_b: str
    n_pairs: int
    headline: str
    asked: dict[str, str]
    """By key."""
    estimates: dict[str, Estimate]
    gate: str | None
    """Its rule."""
    gate_passed: bool
    doubts: tuple[str, ...]
    """The topics of the serious cautions."""
    usage: Spend


def read_summary(path: Path) -> Summary | None:
    with suppress(OSError, ValueError):
        return Summary.model_validate(json.loads(path.read_bytes()))
    return None


def write_summary(path: Path, result: PairwiseResult, version: Version) -> Summary:
    summary = _summary_of(result, version)
    with replacing(path) as file:
        file.write(json.dumps(summary.model_dump()).encode())  # Pydantic's own JSON refuses a lone surrogate.
    return summary


def _summary_of(result: PairwiseResult, version: Version) -> Summary:
    gate, keys = result.last_gate, result.judged_keys
    cautions = [*run_cautions(result), *(caution for key in keys for caution in key_cautions(result, key))]
    return Summary(
        version=version,
        label=result.label,
        created_at=result.created_at,
        status=result.status,
        variant_a=result.variant_a,
        variant_b=result.variant_b,
        n_pairs=result.n_pairs,
        headline=wording.headline(result),
        asked=questions_asked(result),
        estimates={key: Estimate(**result.verdicts[key].model_dump(include={*Estimate.model_fields})) for key in keys},
        gate=None if gate is None else gate.rule,
        gate_passed=bool(gate),
        doubts=tuple(dict.fromkeys(caution.topic.lower() for caution in cautions if caution.serious)),
        usage=Spend(**result.usage.model_dump(include={*Spend.model_fields})),
    )


def moment(created_at: str | None, otherwise: float) -> datetime:
    """In UTC. A file of someone else's may have any text for its time."""
    try:
        when = datetime.fromisoformat(created_at or "")
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return datetime.fromtimestamp(otherwise, UTC)
