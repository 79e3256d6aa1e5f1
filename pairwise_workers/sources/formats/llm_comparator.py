"""The JSON file of Google's LLM Comparator, which holds both sides."""

from .export_row import Row
from .exports import Export


def _recognises(row: Row) -> bool:
    return row.has("input_text", "output_text_a", "output_text_b")


def _convert(row: Row) -> bool:
    row.take("input", "input_text")
    row.take("tags", "tags")
    row.take_context("custom_fields")
    if not row.in_suite:
        for side in "ab":
            row.take(f"output_{side}", f"output_text_{side}")
        for side, model in zip("ab", row.outer.get("models") or (), strict=False):
            row.put(f"model_{side}", model["name"], "models")
    row.keep_other_columns("score", "individual_rater_scores", "rationale_list", "custom_fields")
    return True


EXPORT = Export("llm-comparator", _recognises, _convert, ("examples",), heading="models", is_platform=False)
