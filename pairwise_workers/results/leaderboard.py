"""From the results of runs between pairs of variants to a ranking."""

from collections.abc import Iterator, Sequence
from math import exp, log

from ..model.status import Status
from ..model.usage import Usage, total
from ..stats.bradley_terry import Game, NeverMet, fit_strengths
from ..stats.decision import Method, decide
from .cautions import key_cautions, run_cautions
from .ranking import Leaderboard, Meeting, RankedRun, Ranking, Standing
from .result import PairwiseResult
from .sample import SCORES
from .wording import count, lettered, sentence


def ranking_of(
    results: Sequence[PairwiseResult], variants: Sequence[str], ranking_id: str, baseline: str | None, planned: int
) -> Ranking:
    """The results are the first of `planned` runs. They have the same keys, and their variants are in `variants`."""
    status = next((result.status for result in results if result.status is not Status.COMPLETE), Status.COMPLETE)
    cautions = [f"{_name(r)}: {caution.text}" for r in results for caution in run_cautions(r) if caution.serious]
    if replays := sum(result.replayed and result.usage.calls > 0 for result in results):
        cautions.append(f"The usage includes what was spent earlier on {count(replays, 'replayed run')}.")
    if len(results) < planned:
        status = Status.BUDGET_EXHAUSTED if status is Status.COMPLETE else status
        cautions.insert(0, f"Only {len(results)} of {planned} runs began. Use the run id {ranking_id} to go on.")
    return Ranking(
        ranking_id=ranking_id,
        status=status,
        variants=tuple(variants),
        baseline=baseline,
        leaderboards={key: _leaderboard(results, variants, key) for key in results[0].keys},
        runs=tuple(
            RankedRun(run_id=r.run_id, variant_a=r.variant_a, variant_b=r.variant_b, status=r.status) for r in results
        ),
        usage=Usage(**total(result.usage for result in results).model_dump()),
        cautions=tuple(cautions),
    )


def _leaderboard(results: Sequence[PairwiseResult], variants: Sequence[str], key: str) -> Leaderboard:
    cautions = [f"{_name(r)}: {caution.text}" for r in results for caution in key_cautions(r, key) if caution.serious]
    cautions += (f"{_name(r)}: {sentence(r, key)}" for r in results if r.verdicts[key].reason == "no_answers")
    matrix = _matrix(results, variants, key)
    try:
        fit = fit_strengths(list(_games(results, variants, key)), len(variants))
    except NeverMet as error:
        groups = "; ".join(", ".join(variants[player] for player in group) for group in error.groups)
        cautions.insert(0, f"There is no leaderboard, because no decided case joins these groups: {groups}.")
        return Leaderboard.model_validate({"standings": (), "matrix": matrix, "cautions": cautions})
    if fit.smoothed:
        cautions.insert(
            0,
            "Some variants never lost to the rest, so the gap could be any size. "
            "The ratings count one more win and one more loss for each pair that met.",
        )
    whole = sum(map(exp, fit.log_strengths))
    standings = (
        Standing(
            variant=name, rating=_rating(theta), interval=(_rating(low), _rating(high)), strength=exp(theta) / whole
        )
        for name, theta, (low, high) in zip(variants, fit.log_strengths, fit.intervals, strict=True)
    )
    return Leaderboard.model_validate(
        {"standings": sorted(standings, key=lambda s: -s.rating), "matrix": matrix, "cautions": cautions}
    )


def _games(results: Sequence[PairwiseResult], variants: Sequence[str], key: str) -> Iterator[Game]:
    numbers: dict[str, int] = {}
    for result in results:
        if result.verdicts[key].unanswered:
            continue
        column, a, b = result.keys.index(key), variants.index(result.variant_a), variants.index(result.variant_b)
        for task in result.sample().tasks():
            if (score := SCORES.get(task.marks[column])) is not None:
                yield Game(numbers.setdefault(task.task_id, len(numbers)), a, b, score)


def _matrix(results: Sequence[PairwiseResult], variants: Sequence[str], key: str) -> dict[str, dict[str, Meeting]]:
    verdicts = [result.verdicts[key] for result in results]
    method = Method.FIXED if all(verdict.method is Method.FIXED for verdict in verdicts) else Method.SEQUENTIAL
    decisions = decide([verdict.tally for verdict in verdicts], method)
    matrix: dict[str, dict[str, Meeting]] = {name: {} for name in variants}
    for result, verdict, decision in zip(results, verdicts, decisions, strict=True):
        a, b, rate, ends = result.variant_a, result.variant_b, verdict.win_rate, verdict.interval
        better = {"a": a, "b": b}.get(decision) if not verdict.unanswered else None
        matrix[b][a] = meeting = Meeting(
            win_rate=rate, interval=ends, n=verdict.n, failed=verdict.failed, better=better
        )
        mirrored = (
            {} if rate is None or ends is None else {"win_rate": 1 - rate, "interval": (1 - ends[1], 1 - ends[0])}
        )
        matrix[a][b] = meeting.model_copy(update=mirrored)
    return matrix


def _rating(log_strength: float) -> float:
    return 1000 + 400 / log(10) * log_strength


def _name(result: PairwiseResult) -> str:
    return f"{lettered(result.variant_b, 'b')} against {lettered(result.variant_a, 'a')}"
