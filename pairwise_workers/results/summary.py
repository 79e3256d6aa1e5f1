"""A result as plain text."""

from typing import TYPE_CHECKING

from ..model.text import printable
from .cautions import key_cautions, run_cautions
from .wording import COLUMNS, cells, count, sentence, side_name, usage_sentence

if TYPE_CHECKING:
    from .result import PairwiseResult


def title(result: "PairwiseResult") -> str:
    sides = f"{side_name(result, 'b')} against {side_name(result, 'a')}"
    return f"Run {result.run_id}: {sides}, {count(result.n_pairs, 'pair')}"


def plain_summary(result: "PairwiseResult") -> str:
    table = [["Comparator", *COLUMNS], *([key, *cells(verdict)] for key, verdict in result.verdicts.items())]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [title(result), "", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]
    for key in result.verdicts:
        lines += ["", f"{key}: {sentence(result, key)}"]
        lines += (f"  {caution.topic}: {caution.text}" for caution in key_cautions(result, key))
    closing = [f"{caution.topic}: {caution.text}" for caution in run_cautions(result)]
    if usage := usage_sentence(result.usage):
        closing.append(f"Usage: {usage}")
    return printable("\n".join([*lines, "", *closing]).rstrip())
