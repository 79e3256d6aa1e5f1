"""Running a few of a submission's pairs for real, so that an estimate can rest on what they took."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import mean
from uuid import uuid4

from ..model.answers import answers
from ..model.codec import decode_trace
from ..model.errors import InputError
from ..model.outcome import Mark
from ..model.seating import Seating
from ..model.settings import Settings
from ..model.spec import RankingSpec, RunSpec
from ..model.usage import Usage
from ..runs.order import shuffled
from ..storage.run_file import RunFile, run_file_path
from .execute import execute
from .prepare import Submission


@dataclass(frozen=True)
class Trial:
    positions: list[int]
    """Those of the whole run that were tried."""
    answered: list[int]
    """For each variant that the run produces, how many of them got a trace."""
    answer_lengths: list[int]
    """Likewise, the mean characters of one turn's answer."""
    usage: Usage


async def run_trial(submission: Submission, settings: Settings, tasks: int) -> Trial:
    """The first tasks of the shuffled order are a random sample. Nothing of the trial is kept in the store folder."""
    spec, run_id = submission.spec, f"trial-{uuid4().hex[:12]}"
    positions = list(islice(_first_samples(spec, submission.file), tasks))
    with tempfile.TemporaryDirectory(prefix="pairwise-trial-") as name:
        folder, count = Path(name), len(positions)
        file, order = (
            RunFile.draft(folder),
            range(count) if spec.ranking else shuffled(count, 1, submission.inputs.seed),
        )
        pairs = (submission.file.read_pair(position) for position in positions)
        file.add_pairs((order[place], pair._replace(order=place)) for place, pair in enumerate(pairs))
        file.finish_pairs()
        changes = {
            "run_id": run_id,
            "label": "a sample for an estimate",
            "pairs": count,
            "repeats": 1,
            "store_dir": None,
            "options": spec.options.model_copy(update={"stop_early": False, "gate": None, "batch": False}),
            "ranking": _smaller_ranking(spec, file, run_id),
        }
        inputs = submission.inputs.model_copy(update={"repeats": 1})
        small = replace(submission, spec=spec.model_copy(update=changes), inputs=inputs, file=file, store_dir=folder)
        result = await execute(replace(small, as_first_release=None), settings)
        with closing(RunFile(run_file_path(folder, run_id))) as file:
            outcomes = file.outcomes_at(0, count)
            made = [(o.unit.column, decode_trace(data)) for o in outcomes if (data := file.trace_of(o)) is not None]
    traces = [[trace for at, trace in made if at == column] for column in range(len(spec.variants))]
    lengths = [[len(answer) for trace in own for answer in answers(trace)] for own in traces]
    if not all(lengths):
        failures = (outcome.text for outcome in reversed(outcomes) if outcome.mark is Mark.FAILED)
        cause, key = next(failures, result.cause or "It crashed on every task."), spec.variants[lengths.index([])].key
        who = key if spec.ranking else key.upper()
        raise InputError(f"The sample gave no answer of {who}, so it says nothing of the cost. {cause}")
    return Trial(positions, list(map(len, traces)), [round(mean(own)) for own in lengths], result.usage)


def _first_samples(spec: RunSpec, file: RunFile) -> Iterator[int]:
    """In a ranking, files may share tasks that the variants are not asked. Those say nothing of their answers."""
    for position in range(0, spec.pairs, spec.repeats):
        if not (spec.ranking and spec.variants) or Seating.from_bytes(file.read_pair(position).task).asked:
            yield position


def _smaller_ranking(spec: RunSpec, file: RunFile, run_id: str) -> RankingSpec | None:
    if spec.ranking is None:
        return None
    units = Counter(column for *_, seating in file.seatings() for column in seating.columns(spec))
    meetings = tuple(
        meeting.model_copy(update={"run_id": f"{run_id}.{number}", "pairs": units[spec.columns_of(number)[0]]})
        for number, meeting in enumerate(spec.meetings)
    )
    traces = sum(units[column] for column in range(len(spec.variants)))
    return spec.ranking.model_copy(update={"ranking_id": run_id, "meetings": meetings, "traces": traces})
