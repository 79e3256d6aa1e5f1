"""Running a few of a submission's pairs for real, so that an estimate can rest on what they took."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from uuid import uuid4

from ..model.answers import answers
from ..model.errors import InputError
from ..model.settings import Settings
from ..model.usage import Usage
from ..results.stored import stored_pairs
from ..runs.order import shuffled
from ..storage.run_file import RunFile
from .execute import execute
from .prepare import Submission


@dataclass(frozen=True)
class Trial:
    positions: list[int]
    """Those of the whole run that were tried."""
    answered: list[int]
    """By side, how many of them got a trace."""
    answer_lengths: list[int]
    """By side, the mean characters of one turn's answer."""
    usage: Usage


async def run_trial(submission: Submission, settings: Settings, tasks: int) -> Trial:
    """The first tasks of the shuffled order are a random sample. Nothing of the trial is kept in the store folder."""
    spec = submission.spec
    positions = list(range(0, spec.pairs, spec.repeats)[:tasks])
    with tempfile.TemporaryDirectory(prefix="pairwise-trial-") as folder:
        file, order = RunFile.draft(Path(folder)), shuffled(len(positions), 1, submission.inputs.seed)
        pairs = (submission.file.read_pair(position) for position in positions)
        file.add_pairs((order[place], pair._replace(order=place)) for place, pair in enumerate(pairs))
        file.finish_pairs()
        changes = {
            "run_id": f"trial-{uuid4().hex[:12]}",
            "label": "a sample for an estimate",
            "pairs": len(positions),
            "repeats": 1,
            "store_dir": None,
            "options": spec.options.model_copy(update={"stop_early": False, "gate": None, "batch": False}),
        }
        inputs = submission.inputs.model_copy(update={"repeats": 1})
        small = replace(
            submission, spec=spec.model_copy(update=changes), inputs=inputs, file=file, store_dir=Path(folder)
        )
        result = await execute(replace(small, as_first_release=None), settings)
        made = [(pair.a, pair.b) for _, pair in stored_pairs(result, range(len(positions)))]
    traces = [[trace for both in made if (trace := both[side]) is not None] for side in (0, 1)]
    lengths = [[len(answer) for trace in side for answer in answers(trace)] for side in traces]
    if not all(lengths):
        cause = next(
            (failure.message for failure in result.iter_failures()), result.cause or "It crashed on every task."
        )
        raise InputError(
            f"The sample gave no answer of {'AB'[bool(lengths[0])]}, so it says nothing of the cost. {cause}"
        )
    return Trial(positions, list(map(len, traces)), [round(mean(side)) for side in lengths], result.usage)
