"""What could mislead the reader of a verdict, in words. The gate refuses for some of the same reasons."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.spec import FINGERPRINT_PREFIX
from ..model.status import Status
from ..model.text import MISREAD, sample, shorten
from ..stats.decision import Method
from ..stats.tally import Interval
from ..stats.trust import MIN_LABELS
from .biases import never_matched, went_by_position
from .criteria import unplaced_label_keys
from .data import ResultData
from .sample import is_unlabelled
from .trust_wording import agreement_sentence, trust_sentence
from .verdict import Verdict
from .wording import count, percent, replay_sentence, side_name, span, status_sentence, stopped_early

_FIRST_RELEASE = (
    "Release 0.1 began this run. It left out the files' context, compared <think> text, could count a task's repeats "
    "as several tasks, asked agents only the first turn, and did not record the code behind a ref. Use a new run id "
    "to be rid of all that."
)
_MANY_FLIPS = 0.2
_SHOWN_SLICES = 5
_NOTABLE_SHIFT = 0.02


class Caution(NamedTuple):
    topic: str
    text: str
    serious: bool = False
    """It gives cause to doubt the verdict, or to look closer before shipping."""


def run_cautions(result: ResultData) -> Iterator[Caution]:
    """Those that bear on every comparator."""
    if result.replayed:
        yield Caution("Replay", replay_sentence(result), True)
    if (fingerprint := result.facts.fingerprint) and not fingerprint.startswith(FINGERPRINT_PREFIX):
        yield Caution("Old release", _FIRST_RELEASE, True)
    if stopped_early(result):
        text = "Verdicts rest on those pairs. A win rate at the moment of stopping tends to overstate the lead."
        yield Caution("Status", f"{status_sentence(result)} {text}")
    elif result.status is not Status.COMPLETE:
        yield Caution("Incomplete", f"{status_sentence(result)} Verdicts cover only those, and no gate passes.", True)
    elif any(verdict.method is Method.SEQUENTIAL for verdict in result.verdicts.values()):
        yield Caution("Watched", "The run could have stopped early, so its test is stricter and its intervals wider.")
    unmatched, repeated = result.facts.inputs.unmatched, result.facts.inputs.repeated
    if (repeats := result.facts.inputs.repeats) > 1:
        yield Caution(
            "Repeats", f"Each task was sampled {repeats} times, and counts once, by the majority of its cases."
        )
    of_b = "the last was used"
    if result.facts.inputs.numbered:
        of_b = "they met A's in order, or where A has only one, the last was used"
    for side, rule in (("a", "each counts once, by the majority of its cases"), ("b", of_b)):
        name = side_name(result, side)
        if ids := unmatched[side]:
            yield Caution("Unmatched", f"Left out {count(len(ids), 'task')} that only {name} has: {sample(ids)}.", True)
        if crashed := result.facts.variant_errors.get(side):
            yield Caution("Crashes", f"{name} crashed on {count(len(crashed), 'task')}: {sample(crashed)}.", True)
        if ids := repeated[side]:
            yield Caution("Repeats", f"{name} has several traces for {count(len(ids), 'task')}; {rule}: {sample(ids)}.")
    if thought := [f"{len(ids):,} of {side.upper()}'s answers" for side, ids in result.facts.thinking.items() if ids]:
        text = f"The built-in comparators left out the <think> text in {' and '.join(thought)}."
        yield Caution("Thinking", f"{text} To compare it too, use --keep-thinking.")
    if result.facts.inputs.provenance.code_may_differ:
        text = "The run allowed changed code, so some cases may come from other code than its digests say."
        yield Caution("Code", text, True)
    if _look_alike(result):
        text = "Every case is a tie between answers of equal length. Check that A and B are not the same file or code."
        yield Caution("Alike", text, True)
    if skipped := result.facts.inputs.skipped:
        yield Caution("Skipped", f"{count(len(skipped), 'record')} not read, such as: {shorten(skipped[0], 300)}", True)
    for note in result.facts.inputs.notes:
        yield Caution("Note", note, MISREAD in note)
    yield from label_cautions(result)


def label_cautions(result: ResultData) -> Iterator[Caution]:
    """On the labels that do not count."""
    given = result.given_labels
    if given.problem:
        yield Caution("Labels", f"Some of people's labels may be left out. {given.problem}", True)
    if given.stale:
        text = f"Left out {count(given.stale, 'label')} given for answers or criteria that this result does not have."
        yield Caution("Labels", text)
    if skipped := sum(label.choice == "skipped" for label in given.labels):
        shown = count(skipped + sum(label.is_vote and label.source == "page" for label in given.labels), "comparison")
        yield Caution(
            "Labels", f"People skipped {skipped:,} of {shown}. If those were the hard ones, the rest mislead."
        )
    if unplaced := unplaced_label_keys(result.table, result.facts):
        text = (
            f"The labels under {sample(unplaced)} are not known to be for any of this run's criteria, so they check no "
            "judge. To say which they are for, add them with `pairwise labels add --criterion KEY`."
        )
        yield Caution("Labels", text)


def key_cautions(result: ResultData, key: str) -> Iterator[Caution]:
    verdict = result.verdicts[key]
    yield from _failures(result, key)
    if text := blindness(result, key):
        yield Caution("Blind", text, True)
    for check in (_forfeits, _unstable, _slices, _position, _length):
        yield from check(verdict)
    yield from _labels(result, key)


def always_a_first(verdict: Verdict) -> bool:
    """A few cases in other orders, as when an old run was resumed, do not make up for the rest."""
    bias = verdict.position
    return bias is not None and bias.one_order > bias.both_orders + bias.drawn_order


def blindness(result: ResultData, key: str) -> str | None:
    """Why the comparator could not have shown a difference, if it could not."""
    return _follows_position(result.verdicts[key]) or _both_always_wrong(result, key)


def _follows_position(verdict: Verdict) -> str | None:
    """Such a judge gives ties, or whatever the draw gave, whatever the answers are."""
    if (bias := verdict.position) is None or not (followed := went_by_position(bias, verdict.n)):
        return None
    judged = bias.both_orders + bias.drawn_order
    return (
        f"The judge went by position in {followed:,} of {count(judged, 'case')}, so it could not have shown that B "
        "is worse. Try another judge or criterion."
    )


def _both_always_wrong(result: ResultData, key: str) -> str | None:
    if not result.verdicts[key].n or not never_matched(result.table, key):
        return None
    return "Neither side matched the reference on any task, so the ties say nothing. Check the references' form."


def _look_alike(result: ResultData) -> bool:
    """It fails no gate, since the same answers are just what a harmless change gives."""
    return (
        result.n_cases > 1
        and sum(counts.winners["tie"] for counts in result.table.counts.values()) == result.n_cases
        and all(pair.length_a == pair.length_b for pair in result.table.pairs())
        and any(pair.length_a for pair in result.table.pairs())
    )


def _failures(result: ResultData, key: str) -> Iterator[Caution]:
    verdict, counts = result.verdicts[key], result.table.counts[key]
    for kind, number in counts.failures.most_common():
        failure = counts.first_failures[kind]
        if verdict.unlabelled is None or not is_unlabelled(failure):
            example = f"task {shorten(failure.task_id, 60)}: {shorten(failure.message, 240)}"
            yield Caution("Failures", f"{count(number, 'case')} failed as {kind}, such as {example}", True)
    if verdict.n and (unknown := verdict.tally.unknown):
        text = f"Depending on the {count(unknown, 'undecided task')}, B's win rate could be anywhere from"
        yield Caution("Bounds", f"{text} {span(verdict.bounds)}.")


def _forfeits(verdict: Verdict) -> Iterator[Caution]:
    if (forfeits := verdict.forfeits) and forfeits.rest.n:
        rest = forfeits.rest
        yield Caution(
            "Forfeits",
            f"A crashed or gave an empty answer on {count(forfeits.by_a, 'task')}. Over the {rest.n:,} that both "
            f"answered, B's win rate is {percent(rest.win_rate)} ({span(rest.interval)}).",
            rest.decision != verdict.decision,
        )


def _unstable(verdict: Verdict) -> Iterator[Caution]:
    if (stability := verdict.stability) is None:
        return
    if not stability.unstable:
        yield Caution("Stable", f"All the samples of a task agree, in each of {count(stability.repeated, 'task')}.")
        return
    yield Caution(
        "Unstable",
        f"The samples disagree in {stability.unstable:,} of {count(stability.repeated, 'task')}, and each side won "
        f"one in {stability.reversed:,}: {sample([task.task_id for task in stability.tasks])}.",
    )


def regression(verdict: Verdict) -> str | None:
    worse = sorted((part for part in verdict.slices if part.decision == "a"), key=lambda part: part.win_rate or 0)
    if not worse:
        return None
    shown = [
        f"{shorten(part.tag, 60)!r} (win rate {percent(part.win_rate)} over {count(part.n, 'task')})"
        for part in worse[:_SHOWN_SLICES]
    ]
    more = f" and {len(worse) - len(shown)} more" if len(worse) > len(shown) else ""
    return (
        f"B is worse on {', '.join(shown)}{more}, even allowing for the {count(len(verdict.slices), 'slice')} tested."
    )


def _slices(verdict: Verdict) -> Iterator[Caution]:
    if verdict.decision != "a" and (text := regression(verdict)):  # Otherwise it is no news.
        yield Caution("Regression", text, True)
    if verdict.slices_omitted:
        yield Caution("Slices", f"Left out the {count(verdict.slices_omitted, 'smallest slice')}.")


def _position(verdict: Verdict) -> Iterator[Caution]:
    if (bias := verdict.position) is None:
        return
    if bias.one_order:
        text = "judged with A's answer first and never swapped, so a taste for a position passes for a win"
        yield Caution("Position", f"{count(bias.one_order, 'case')} {text}.", True)
    leaning = f"It favours the answer shown {bias.favours}" if bias.favours else "No position is clearly favoured"
    if bias.drawn_order:
        effect = ", which helps the side that was drawn for that place more often" if bias.favours else ""
        yield Caution(
            "Position",
            f"The judge saw {count(bias.drawn_order, 'case')} in one order, drawn at random. The first answer won "
            f"{bias.first_won:,} and the second {bias.second_won:,}. {leaning}{effect}.",
        )
    if bias.flips:
        share = bias.flips / bias.both_orders
        yield Caution(
            "Position",
            f"The judge changed its mind in {bias.flips:,} of {count(bias.both_orders, 'case')} ({percent(share)}) "
            f"when the answers were swapped. {leaning} ({bias.toward_first:,} toward the first, "
            f"{bias.toward_second:,} toward the second).",
            share >= _MANY_FLIPS,
        )


def _length(verdict: Verdict) -> Iterator[Caution]:
    control = verdict.length_control
    if not control.n:
        return
    lengths = f"B's answers average {control.mean_length_b:,.0f} characters and A's {control.mean_length_a:,.0f}."
    alike = f"{control.like_length:,} of {count(control.n, 'pair')} are of like length"
    alike += f", and B's win rate on those is {percent(control.like_length_win_rate)}." if control.like_length else "."
    if control.interval is None or control.win_rate is None:
        text = f"{lengths} No length-controlled win rate: {control.declined}."
        longer = "b" if (control.mean_length_b or 0) > (control.mean_length_a or 0) else "a"
        is_doubtful = control.extrapolated and verdict.decision == longer
        yield Caution("Length", f"{text} {alike}" if control.extrapolated else text, is_doubtful)
        return
    # The fit has a wider interval than the verdict. That alone is no sign that length is at work.
    shift = control.win_rate - (verdict.win_rate or 0)
    is_lost = _loses_lead(verdict, control.interval) and (-shift if verdict.decision == "b" else shift) > _NOTABLE_SHIFT
    text = f"At equal length B's win rate would be {percent(control.win_rate)} ({span(control.interval)})"
    text += ", so length may explain the lead." if is_lost else "."
    if control.extrapolated:
        text += f" That is an extrapolation, and may be further off than its interval says: {alike}"
    yield Caution("Length", f"{lengths} {text}", is_lost)


def _labels(result: ResultData, key: str) -> Iterator[Caution]:
    verdict = result.verdicts[key]
    if verdict.unlabelled:
        yield Caution("Labels", f"These labels are a sample: no label for {count(verdict.unlabelled, 'task')}.")
    if (trust := verdict.trust) is None:
        return
    yield Caution("Trust", trust_sentence(result, key), trust.poor)
    text, check = agreement_sentence(result, trust), trust.consensus
    if check.interval is None:
        yield Caution("Labels", f"{text} Correcting the win rate takes at least {MIN_LABELS} labelled tasks.")
        return
    is_lost = _loses_lead(verdict, check.interval)
    corrected = f"Corrected by those labels, B's win rate is {percent(check.win_rate)} ({span(check.interval)})"
    yield Caution("Labels", f"{text} {corrected}{', which does not confirm the lead' if is_lost else ''}.", is_lost)


def _loses_lead(verdict: Verdict, adjusted: Interval) -> bool:
    return (verdict.decision == "b" and adjusted[0] <= 0.5) or (verdict.decision == "a" and adjusted[1] >= 0.5)
