"""The JSON file of Google's LLM Comparator, which holds both sides."""

from functools import lru_cache

from ..json_values import is_json, json_values
from ..options import ReadOptions
from ..reading import Reading
from ..text import DataFile
from .export_row import Row
from .exports import Export

_ENVELOPE = ("examples",)


def _recognises(row: Row) -> bool:
    return row.has("input_text", "output_text_a", "output_text_b")


def _convert(row: Row) -> bool:
    row.take("input", "input_text")
    row.take("tags", "tags")
    row.take_context("custom_fields")
    if not row.in_suite:
        for side in "ab":
            row.take(f"output_{side}", f"output_text_{side}")
        for side, model in zip("ab", row.outer.get("models") or _later_models(row.file), strict=False):
            row.put(f"model_{side}", model["name"], "models")
    return True


@lru_cache(maxsize=1)
def _later_models(file: DataFile) -> list[dict[str, str]]:
    """Where the keys were sorted, the models follow the examples."""
    lenient = Reading(str(file), ReadOptions(skip_bad_records=True))
    documents = (document for _, document in json_values(file, lenient, _ENVELOPE)) if is_json(file) else ()
    return next((document["models"] for document in documents if "models" in document), [])


EXPORT = Export("llm-comparator", _recognises, _convert, _ENVELOPE, has_generated_ids=False)
