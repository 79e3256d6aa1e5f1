"""From the results of a ranking's meetings to its leaderboards."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import exp, log

from ..model.spec import RunSpec
from ..model.status import RunStatus, Status
from ..stats.bradley_terry import Game, NeverMet, fit_strengths
from ..stats.decision import Method, decide
from ..stats.race import Race
from .cautions import Caution, key_cautions, run_cautions
from .contest import Contest
from .findings import listed
from .ranking import Dropped, Leaderboard, Meeting, RankedRun, Ranking, Standing
from .result import PairwiseResult
from .sample import SCORES
from .wording import CUT_SHORT, count, lettered, percent, points, sentence

_ALIKE_CAUTIONS = 3
_FEW_GAMES = 10
_ONLY_THE_BEST = (
    "This ranking looked only for the best. The variants met on few tasks, chosen by how they were doing, so the "
    "ratings and win rates are rough and tend to overstate leads."
)


def ranking_of(spec: RunSpec, status: RunStatus, results: Sequence[PairwiseResult], contest: Contest | None) -> Ranking:
    """There is a result for each meeting."""
    assert spec.ranking is not None
    # Each meeting is as far as the ranking is, so that is said once.
    cautions = _serious((r, caution) for r in results for caution in run_cautions(r) if caution.topic != "Incomplete")
    if not status.status.has_answer:
        what, done = CUT_SHORT.get(status.status, "is not finished,"), status.done + status.failed
        to_go_on = f" Use the run id {spec.ranking.ranking_id} to go on." * status.status.ended
        cautions.insert(0, f"The ranking {what} with {done:,} of {count(status.total, 'case')} done.{to_go_on}")
    boards = {key: _leaderboard(results, spec.names, key) for key in spec.keys}
    if contest is not None:
        boards = {key: _with_race(boards[key], race, spec, status) for key, race in contest.races.items()}
        cautions += [_ONLY_THE_BEST] * any(result.status is Status.STOPPED_EARLY for result in results)
    return Ranking(
        ranking_id=spec.ranking.ranking_id,
        label=spec.label,
        created_at=spec.created_at,
        status=status.status,
        cause=status.cause,
        variants=spec.names,
        baseline=spec.ranking.baseline,
        leaderboards=boards,
        runs=tuple(
            RankedRun(run_id=r.run_id, variant_a=r.variant_a, variant_b=r.variant_b, status=r.status) for r in results
        ),
        usage=status.usage,
        cautions=tuple(cautions),
        store_dir=results[0].store_dir,
    )


def _serious(cautions: Iterable[tuple[PairwiseResult, Caution]]) -> list[str]:
    """A few of each topic. One weak judge or one crashing variant would otherwise fill the page."""
    texts, topics = [], Counter[str]()
    for result, caution in cautions:
        topics[caution.topic] += caution.serious
        if caution.serious and topics[caution.topic] <= _ALIKE_CAUTIONS:
            texts.append(f"{_name(result)}: {caution.text}")
    more = ((topic, number - _ALIKE_CAUTIONS) for topic, number in topics.items() if number > _ALIKE_CAUTIONS)
    return texts + [
        f"{topic}: the meetings' own results have {count(number, 'more caution')}." for topic, number in more
    ]


def _with_race(board: Leaderboard, race: Race, spec: RunSpec, status: RunStatus) -> Leaderboard:
    """The race's own test says who is out, so the findings are its own too."""
    names, order = spec.names, board.order
    leader = names[race.leader]
    best = sorted((names[variant] for variant in race.left), key=lambda name: (name != leader, order.index(name)))
    dropped = [Dropped(variant=names[drop.variant], by=names[drop.by], tasks=drop.tasks) for drop in race.drops]
    tasks, others = count(race.tasks, "task"), best[1:]
    if not others:
        findings = [f"{leader} is the best, after {tasks}."]
    elif race.is_over:
        margin, verb = points(spec.options.question.tolerance), "are" if len(others) > 1 else "is"
        findings = [
            f"{listed(best)} share the lead: after {tasks}, {listed(others)} {verb} within {margin} of {leader}."
        ]
    elif status.status is Status.COMPLETE:
        findings = [f"The best is one of {listed(best)}, but {tasks} could not show which."]
    else:
        findings = [f"After {tasks}, {listed(best)} are still in the race."]
    if not race.is_over:
        findings += _what_delays_a_drop(board, best, spec)
    if dropped:
        beaten = (f"{drop.variant}, beaten by {drop.by} after {count(drop.tasks, 'task')}" for drop in dropped)
        findings.append(f"Dropped: {'; '.join(beaten)}.")
    for drop in dropped:
        met = board.matrix[drop.variant][leader]
        if met.n >= _FEW_GAMES and (met.win_rate or 0) > 0.5:
            findings.append(
                f"{drop.variant} was ahead of {leader} when it was dropped ({percent(met.win_rate)} over "
                f"{count(met.n, 'task')}). If preferences go round in a circle, no variant is the best. A full ranking "
                "would show that."
            )
    standings = sorted(board.standings, key=lambda s: best.index(s.variant) if s.variant in best else len(best))
    update: dict[str, Sequence[object]] = {
        "best": best,
        "dropped": dropped,
        "findings": findings,
        "standings": standings,
    }
    return board.model_copy(update={name: tuple(items) for name, items in update.items()})


def _what_delays_a_drop(board: Leaderboard, left: Sequence[str], spec: RunSpec) -> Iterator[str]:
    if failed := sum(board.matrix[x][y].failed for x, y in combinations(left, 2)):
        yield f"{count(failed, 'task')} failed in their meetings, and a failure counts against dropping either side."
    lacking = {
        spec.names[variant]
        for meeting in spec.meetings
        for variant, share in zip((meeting.a, meeting.b), meeting.missing, strict=True)
        if share and {spec.names[meeting.a], spec.names[meeting.b]}.issubset(left)
    }
    if lacking and not spec.options.allow_missing:
        yield (
            f"The tasks that {listed([name for name in left if name in lacking])} did not answer count against "
            f"{'them' if len(lacking) > 1 else 'it'}. If that was on purpose, use --allow-missing (allow_missing=True)."
        )


def _leaderboard(results: Sequence[PairwiseResult], variants: Sequence[str], key: str) -> Leaderboard:
    cautions = _serious((r, caution) for r in results for caution in key_cautions(r, key))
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
    ranked = sorted(standings, key=lambda s: -s.rating)
    best = [s.variant for s in ranked if all(met.better in (None, s.variant) for met in matrix[s.variant].values())]
    return Leaderboard.model_validate({"standings": ranked, "matrix": matrix, "cautions": cautions, "best": best})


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
