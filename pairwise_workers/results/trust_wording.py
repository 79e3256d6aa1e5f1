"""Whether a judge can stand in for people, in words. The sentence for a banner names nobody."""

from ..stats.trust import MIN_LABELS, POOR_KAPPA
from .criteria import is_judge, person_of
from .data import ResultData
from .verdict import Calibration, Kappa, Trust
from .wording import UNDEFINED, count, percent


def kappa_text(kappa: float | None) -> str:
    return UNDEFINED if kappa is None else f"{round(kappa, 2) + 0:.2f}"


def kappa_span(kappa: Kappa) -> str:
    return " to ".join(map(kappa_text, kappa.interval))


def trust_sentence(result: ResultData, key: str) -> str:
    trust = result.verdicts[key].trust
    judge = "this judge" if is_judge(result.table, result.facts, key) else "this comparator"
    if trust is None:
        return f"Nobody has checked {judge} yet: it takes labels for at least {MIN_LABELS} tasks."
    check = trust.consensus
    how_often = _how_often(check)
    agrees = f"agrees with them {how_often}"
    if trust.finding == "stands_in":
        reach = max(map(abs, trust.lean_interval))
        return (
            f"{judge.capitalize()} can stand in for people: it {agrees}, and its win rate is within "
            f"{count(int(reach * 100) + 1, 'point')} of theirs."
        )
    if trust.finding == "agrees_too_little":
        return f"{judge.capitalize()} cannot stand in for people: it {agrees}, which is too little."
    if trust.finding == "leans":
        return f"{judge.capitalize()} cannot stand in for people: it {agrees}, and {_lean(trust)}."
    if trust.finding == "people_disagree":
        return (
            f"No judge can stand in for people here, since they hardly agree with each other "
            f"({_between(trust)}): make the criterion clearer."
        )
    if trust.finding == "one_sided":
        so_far = f"people nearly always chose the same, and {judge} agrees on {check.agreed:,} of {check.n:,} tasks"
    elif not trust.poor:
        so_far = f"{judge} agrees with people {how_often}"
    elif trust.between_people and (trust.between_people.value or 0) < POOR_KAPPA:
        so_far = f"people agree poorly with each other ({_between(trust)}), and with {judge} {how_often}"
    elif not trust.lean_interval[0] <= 0 <= trust.lean_interval[1]:
        so_far = f"{judge} agrees with people {how_often} and {_lean(trust)}"
    else:
        so_far = f"agreement with people is poor: {judge} {agrees}"
    return f"So far {so_far}; {_what_would_tell(trust, result.verdicts[key].n - check.n)}."


def trust_warnings(result: ResultData) -> list[str]:
    """For a banner: the sentence on each judge that there is cause to doubt."""
    doubted = [key for key, verdict in result.verdicts.items() if verdict.trust and verdict.trust.poor]
    return [f"{f'{key}: ' * (len(result.judged_keys) > 1)}{trust_sentence(result, key)}" for key in doubted]


def labellers(result: ResultData, trust: Trust) -> str:
    """One person by name, and several by their number."""
    if len(trust.people) == 1:
        return person_of(result.facts, trust.people[0])
    return f"{len(trust.people)} people"


def agreement_sentence(result: ResultData, trust: Trust) -> str:
    check, whom = trust.consensus, "the consensus of " * (len(trust.people) > 1) + labellers(result, trust)
    text = f"Agrees with {whom} {_how_often(check)}."
    if trust.shared:
        kappa = f" ({_between(trust)})" if trust.between_people else ""
        return (
            f"{text} Two people agree {percent(trust.people_agreement)} of the time, over the "
            f"{count(trust.shared, 'task')} that several labelled{kappa}."
        )
    return f"{text} No task has two labels, so how far people agree with each other is not known."


def _how_often(check: Calibration) -> str:
    return f"on {check.agreed:,} of {count(check.n, 'task')} (kappa {kappa_text(check.kappa)})"


def _between(trust: Trust) -> str:
    return f"weighted kappa {kappa_text(trust.between_people.value if trust.between_people else None)}"


def _lean(trust: Trust) -> str:
    size = count(round(abs(trust.lean) * 100), "point")
    return f"puts B's win rate {size} {'higher' if trust.lean > 0 else 'lower'} than they do"


def _what_would_tell(trust: Trust, left: int) -> str:
    """`left` is how many of the run's decided tasks have no label."""
    question = "whether it can stand in for them"
    if trust.more_labels is None:
        return f"that is so near the bar that more labels are unlikely to tell {question}"
    more = count(trust.more_labels, "more task")
    if trust.consensus.n < MIN_LABELS or trust.finding == "one_sided":
        text = f"it takes labels for at least {more} to tell {question}"
    else:
        by = ", each by two people," if trust.between_people else ""
        text = f"labels for about {more}{by} would tell {question}"
    return text if trust.more_labels <= left else f"{text}, but the run has {f'only {left:,}' if left else 'none'} left"
