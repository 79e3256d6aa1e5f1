"""A result as plain text."""

from ..model.text import printable
from .cautions import Caution, key_cautions, run_cautions
from .data import ResultData
from .provenance import origins, questions_asked
from .theme_wording import leading_themes
from .wording import COLUMNS, cells, count, sentence, side_name, usage_sentence


def title(result: ResultData) -> str:
    sides = f"{side_name(result, 'b')} against {side_name(result, 'a')}"
    return f"Run {result.run_id}: {sides}, {count(result.n_pairs, 'pair')}"


def key_remarks(result: ResultData, key: str) -> list[Caution]:
    """The lines under a comparator's verdict."""
    asked = questions_asked(result).get(key)
    themes = (Caution("Themes", line) for line in leading_themes(result, key))
    return [*([Caution("Asked", asked)] if asked else []), *key_cautions(result, key), *themes]


def closing_remarks(result: ResultData) -> list[Caution]:
    facts = {"Compared": origins(result), "Usage": usage_sentence(result.usage, result.replayed)}
    return [*run_cautions(result), *(Caution(topic, text) for topic, text in facts.items() if text)]


def plain_summary(result: ResultData) -> str:
    table = [["Comparator", *COLUMNS], *([key, *cells(verdict)] for key, verdict in result.verdicts.items())]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [title(result), "", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]
    for key in result.judged_keys:
        lines += ["", f"{key}: {sentence(result, key)}"]
        lines += (f"  {caution.topic}: {caution.text}" for caution in key_remarks(result, key))
    closing = [f"{caution.topic}: {caution.text}" for caution in closing_remarks(result)]
    return printable("\n".join([*lines, "", *closing]).rstrip())
