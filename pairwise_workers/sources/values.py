"""Names, paths and single values in a row."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from ..model.disk_list import DiskList
from ..model.disk_sort import agreed
from ..model.ids import id_text
from .json_limits import parse
from .printed import PRINTED_OBJECT, parse_printed
from .reading import BadRecord

MISSING: Any = object()

PRINTED_NULLS = ("null", "None", "nan", "NaN", "{}")
"""What stands for a missing value in a column of lists or objects."""

SPREADSHEET_ERROR = re.compile(
    r"#(¿?(NAME|NOM|NOMBRE|NOME|NAAM)\?|N/[AD]|NV|¡?(VALUE|WERT|VALEUR|VALOR|REF|BEZUG|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!)"
    r"|Err:5\d\d"
)
"""As Excel, Google Sheets and LibreOffice save one in CSV, in the commonest languages."""
_PACKED = re.compile(rf"\s*+[\[{{]|{PRINTED_OBJECT.pattern}")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_WHOLE = re.compile(r"(-?\d+)[.,]00?")
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")
_NOTHING = frozenset({"", "0", "0.0", "-", "false", "no", "none", "null", "na", "n/a", "#n/a", "nan", "{}", "[]"})


@dataclass(frozen=True)
class Unreadable:
    """Stands for a cell without a usable value. It is an error only in a column that is used."""

    cause: str
    shown: str | None = None
    """What a spreadsheet shows in its place."""


def spreadsheet_error(shown: str, cell: str) -> Unreadable:
    cause = f"{cell} holds the spreadsheet error {shown}; text that begins with = or - needs a cell formatted as text"
    return Unreadable(cause if shown == "#NAME?" else cause.partition(";")[0], shown)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """One spelling for "Task ID", "task-id" and "taskId": task_id."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def squeezed(name: str) -> str:
    """The form in which names are compared, so that "TASKID" is task_id too."""
    return name.lower() if name.isascii() and name.isalnum() else plain(name).replace("_", "")


def lookup(value: Any, path: str) -> Any:
    """The value at a name or a path such as `choices.0.text` or `messages[-1].content`, or `MISSING`."""
    if isinstance(value, Mapping) and path in value:
        return value[path]
    return _follow(value, re.sub(r"\[(-?\d+)\]", r".\1", path).lstrip(".").split("."))


def _follow(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    value = unpacked(value)
    if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", steps[0]) and -len(value) <= int(steps[0]) < len(value):
        return _follow(value[int(steps[0])], steps[1:])
    if isinstance(value, Mapping):
        for length in range(len(steps), 0, -1):  # A key may have dots of its own, as span attributes do.
            name = ".".join(steps[:length])
            keys = [name] if name in value else [key for key in value if squeezed(str(key)) == squeezed(name) != ""]
            if keys:
                return _follow(value[keys[0]], steps[length:])
    return MISSING


def alternatives(field: str) -> list[str]:
    """The names in an option such as `--id-field uid,key`. The whole comes first, as a name may have a comma."""
    return list(dict.fromkeys([field, *filter(None, map(str.strip, field.split(",")))]))


def first_of(value: Any, paths: Iterable[str]) -> Any:
    """The value at the first of the paths that has one, or None."""
    return next((found for path in paths if not is_null(found := lookup(value, path))), None)


def unpacked(value: Any) -> Any:
    """Cells and span attributes hold lists and objects as text: as JSON, or as Python prints them."""
    if looks_packed(value):
        for read in (parse, parse_printed):
            with suppress(BadRecord):
                return read(value)
    return value


def looks_packed(value: Any) -> bool:
    return isinstance(value, str) and _PACKED.match(value) is not None


def is_null(value: Any) -> bool:
    return value is None or value is MISSING or (isinstance(value, float) and math.isnan(value))


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Unreadable):
        raise BadRecord(value.cause)
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def storable(value: Any) -> Any:
    """As plain data. Parquet also has dates and decimals."""
    return unpacked(as_text([value]))[0]


def as_id(value: Any, *, cell: bool = False) -> str | None:
    if is_null(value) or value == "":
        return None
    if isinstance(value, dict | list):
        raise BadRecord("the id is a list or an object; point --id-field at a text or a number")
    if isinstance(value, Decimal) and value == int(value):  # As databases export whole numbers.
        value = int(value)
    text = id_text(value) if isinstance(value, float) else as_text(value)
    if cell and _ROUNDED.fullmatch(text):
        raise BadRecord(f"a spreadsheet has rounded the id to {text}; format the column as text and export it again")
    return (text.strip() or None) if cell else text


def without_point_zero(task_id: str) -> str:
    return whole[1] if (whole := _WHOLE.fullmatch(task_id)) else task_id


def whole_number_ids(ids: DiskList[str | None]) -> DiskList[str | None]:
    """Undo a spreadsheet's 1.0 for 1, unless the column has real fractions (1.0, 1.1) or two ids would merge."""
    are_whole = {bool(_WHOLE.fullmatch(i)) for i in filter(None, ids) if _FRACTION.fullmatch(i)}
    if are_whole != {True} or any(i is None for _, i in agreed((without_point_zero(i), i) for i in ids if i)):
        return ids
    return DiskList(task_id and without_point_zero(task_id) for task_id in ids)


def numbered_id(position: int) -> str:
    """The id that AG2 gives to a task without one."""
    return f"task-{position:04d}"


def as_count(value: Any, *, decimal_comma: bool = False) -> int | None:
    """Tokens or milliseconds. None if the value is no such number, or could be two."""
    if isinstance(value, str):
        value = "".join(value.split()).removesuffix("ms")
        if decimal_comma and _GROUPED.fullmatch(value.replace(".", ",")):
            return None
        value = value.replace(",", "." if decimal_comma else "" if _GROUPED.fullmatch(value) else ",")
    try:
        return round(number) if 0 <= (number := float(value)) < 2**53 else None
    except (TypeError, ValueError, OverflowError):
        return None


def as_error(value: Any) -> str | None:
    """The message in an error field. Tables spell "no error" in many ways."""
    if isinstance(value, Unreadable):
        value = value.shown or value
    if is_null(value) or (text := as_text(value)).strip().casefold() in _NOTHING:
        return None
    return as_text(value["message"]) if isinstance(value, dict) and value.get("message") else text


def as_tag(value: Any) -> str:
    return "" if is_null(value) else unicodedata.normalize("NFC", as_text(value)).strip()


def as_tags(value: Any) -> list[str]:
    value = unpacked(value)
    if is_null(value):
        return []
    tags = value if isinstance(value, list | tuple) else re.split("[,;|]", as_text(value))
    return [text for tag in tags if (text := as_tag(tag).strip(" []'"))]
