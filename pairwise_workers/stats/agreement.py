"""How far a judge agrees with people, and its win rate corrected by their labels."""

from collections import Counter
from collections.abc import Mapping
from math import sqrt

from .tally import Interval, Z

Joint = Mapping[tuple[float, float], int]
"""How many tasks got each (label, judge's score). A score is 1 for B, 0.5 for a tie and 0 for A."""
_MADE_UP = ((0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0))


def agreement_rate(joint: Joint) -> float | None:
    total = sum(joint.values())
    return sum(count for (label, score), count in joint.items() if label == score) / total if total else None


def cohen_kappa(joint: Joint) -> float | None:
    """None where chance alone would give full agreement: no tasks, or two raters who always say the same thing."""
    labels, scores = _margins(joint)
    total = labels.total()
    by_chance = sum(count * scores[value] for value, count in labels.items())
    if by_chance == total**2:
        return None
    agreed = sum(count for (label, score), count in joint.items() if label == score)
    return (agreed * total - by_chance) / (total**2 - by_chance)


def corrected_win_rate(joint: Joint, unlabelled: Mapping[float, int]) -> tuple[float, Interval]:
    """PPI++: the win rate that people would give over all tasks. The labelled tasks must be a random sample.

    Four made-up tasks join the labelled ones, as in Agresti and Coull's interval for a proportion. Without them a small
    sample that happens to show no disagreement passes for a perfect judge, and the interval is too narrow.
    """
    n, others = sum(joint.values()), sum(unlabelled.values())
    padded = Counter(joint) + Counter(_MADE_UP)
    (labels, scores), size = _margins(padded), padded.total()
    trust = 0.0
    if others:
        covariance = sum(count * y * f for (y, f), count in padded.items()) / size - _mean(labels) * _mean(scores)
        trust = _clip(covariance / (_variance(scores) + size / others * _variance(unlabelled)))

    residuals: Counter[float] = Counter()
    for (label, score), count in padded.items():
        residuals[label - trust * score] += count
    estimate, variance = _mean(residuals), _variance(residuals) / n
    if trust:
        estimate += trust * _mean(unlabelled)
        variance += trust**2 * _variance(unlabelled) / others
    half = Z * sqrt(variance)
    # Where every task is labelled there is nothing to estimate, and the made-up tasks serve only the interval.
    return _clip(estimate) if others else _mean(_margins(joint)[0]), (_clip(estimate - half), _clip(estimate + half))


def _margins(joint: Joint) -> tuple[Counter[float], Counter[float]]:
    labels: Counter[float] = Counter()
    scores: Counter[float] = Counter()
    for (label, score), count in joint.items():
        labels[label] += count
        scores[score] += count
    return labels, scores


def _mean(counts: Mapping[float, int]) -> float:
    return sum(value * count for value, count in counts.items()) / sum(counts.values())


def _variance(counts: Mapping[float, int]) -> float:
    mean = _mean(counts)
    return sum((value - mean) ** 2 * count for value, count in counts.items()) / sum(counts.values())


def _clip(rate: float) -> float:
    return min(1.0, max(0.0, rate))
