"""The columns of a table that hold images, and whether each is the question's or an answer's."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from ..model.images import ONLY_IMAGES, is_sendable
from .chat_parts import image_at
from .columns import Columns
from .images import with_added
from .record import ANSWER, USER, Record
from .values import plain, squeezed, unpacked

Owner = Literal["question", "answer", "other side", "nobody"]

_IMAGE_WORD = re.compile(r"(image|img|picture|photo|screenshot)s?(url|uri|path|file|bytes|base64|b64|data)?s?(\d*)")
_IMAGE_FILE = re.compile(r"[^\n]{1,1000}\.(png|jpe?g|gif|webp|bmp|tiff?|svg|heic|avif)(\?\S*)?", re.I)
_PRINTED_BYTES = re.compile(r"""\bb'(?:[^'\\]++|\\.)*+'|\bb"(?:[^"\\]++|\\.)*+\"""")
_QUESTION_WORDS = frozenset({"input", "question", "prompt", "query", "source", "original", "user"})
_ANSWER_WORDS = frozenset({"output", "response", "answer", "completion", "prediction", "generated", "result", "edited"})
_REFERENCE_WORDS = frozenset({"reference", "ref", "expected", "gold", "target", "truth", "gt", "solution", "rationale"})


@lru_cache(maxsize=4096)
def words_beside_image(name: str) -> frozenset[str] | None:
    """The other words of a name such as `output_image_url_a`. None if it does not speak of an image."""
    words = plain(name).split("_")
    found = [match for word in words if (match := _IMAGE_WORD.fullmatch(word))]
    return frozenset([*words, found[0][3]]) - {found[0][0], ""} if found else None


class ImageColumns:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._named = {squeezed(field.removeprefix("inputs.")) for field in columns.reading.options.context_field}
        self._met: set[str] = set()
        self._owners: dict[str, Owner] = {}
        self.used: set[str] = set()
        """The columns, and keys beside the question, in which an image was found."""

    def read(self, row: Mapping[str, Any], record: Record) -> None:
        if not row.keys() <= self._met and len(self._met) < 1000:
            self._owners |= {name: self._owner(name) for name in row if name not in self._met and self._may_hold(name)}
            self._met.update(row)
        asked: list[str] = []
        for name, owner in self._owners.items():
            if owner == "nobody" or not (images := _images_in(row.get(name), words_beside_image(name) is not None)):
                continue
            self.used.add(name)
            record.context = {key: value for key, value in record.context.items() if squeezed(key) != squeezed(name)}
            if owner == "question":
                asked += images
                if name == self._columns.roles.get("input") and record.questions:
                    record.questions = [ONLY_IMAGES]
                    record.steps = [(USER, ONLY_IMAGES) if step[0] == USER else step for step in record.steps]
            elif owner == "answer" and record.steps and record.steps[-1][0] == ANSWER:
                _, text, *others = record.steps[-1]
                is_whole = name == self._columns.roles.get("output") or not text
                record.steps[-1] = (ANSWER, ONLY_IMAGES if is_whole else text, *dict.fromkeys(others + images))
        if asked:
            record.images = with_added(record.images, asked)

    def has_read(self, field: str) -> bool:
        return squeezed(field) in map(squeezed, self.used)

    def _may_hold(self, name: object) -> bool:
        if not isinstance(name, str) or name == self._columns.roles.get("id"):
            return False
        return words_beside_image(name) is not None or squeezed(name) in self._named

    def _owner(self, name: str) -> Owner:
        reading, output = self._columns.reading, self._columns.roles.get("output", "")
        words = words_beside_image(name) or frozenset()
        if name == output:
            return "answer"
        if words & _REFERENCE_WORDS or (not output and "messages" not in self._columns.roles and words & _ANSWER_WORDS):
            return "nobody"
        # `image_1` and `image_2` are two images of the question, unless the answers are numbered too.
        marks = words if re.search(r"\d", output) else {word for word in words if not word.isdecimal()}
        sides = [side for side, own in enumerate(reading.side_words) if not marks.isdisjoint(own)]
        if reading.two_columns and sides:
            return "other side" if reading.side not in sides else "question" if words & _QUESTION_WORDS else "answer"
        return "answer" if words & _ANSWER_WORDS and not words & _QUESTION_WORDS else "question"


def is_image_column(name: str, value: Any) -> bool:
    return words_beside_image(name) is not None and bool(_images_in(value, takes_any_url=True))


def _images_in(value: Any, takes_any_url: bool) -> list[str]:
    """Nothing for a cell such as `python:3.12`, since "image" has other meanings."""
    if isinstance(value, str) and _PRINTED_BYTES.match(value.lstrip("[").removeprefix("{'bytes': ")):
        value = [_unescaped(literal[2:-1]) for literal in _PRINTED_BYTES.findall(value)]  # As pandas writes a CSV.
    value = unpacked(value)
    found = [image for item in (value if isinstance(value, list | tuple) else [value]) if (image := image_at(item))]
    return [
        image
        for image in found
        if image.startswith("data:image/") or (takes_any_url and is_sendable(image)) or _IMAGE_FILE.fullmatch(image)
    ]


def _unescaped(literal: str) -> bytes:
    return literal.encode("latin-1", "replace").decode("unicode_escape", "replace").encode("latin-1", "replace")
