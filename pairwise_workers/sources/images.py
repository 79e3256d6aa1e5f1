"""Loading a record's images for a judge. No URL is fetched, and no file outside the input's folder is read."""

import mimetypes
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ..model.images import ONLY_IMAGES, data_url, is_sendable, left_out, left_out_kind, raster_type
from ..model.text import shorten
from .chat import Chat
from .chat_parts import image_at, without_embedded
from .reading import Reading
from .record import ANSWER, SAID, USER, Record

MAX_IMAGE_FILE = 20 * 2**20

_NO_DATA = "an image with no data"
_RASTER_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_BASE64_STARTS = ("iVBORw0KGgo", "/9j/4", "R0lGOD", "UklGR")
_FILE_URL = re.compile(r"file:(//(localhost(?=/))?)?", re.I)
_NO_FILE = re.compile(r"[a-z][\w+-]+:", re.I)


def load_record_images(record: Record, reading: Reading) -> None:
    """Formats that build no `Chat` may have left images in their texts."""
    for number, step in enumerate(record.steps):
        if step[0] == ANSWER and (len(step) > 2 or "data:image/" in step[1]):
            text, embedded = without_embedded(step[1])
            record.steps[number] = (ANSWER, text, *_loaded([*step[2:], *embedded], reading))
        elif step[0] == ANSWER and step[1].startswith(_BASE64_STARTS) and is_sendable(image := image_at(step[1]) or ""):
            record.steps[number] = (ANSWER, ONLY_IMAGES, *_loaded([image], reading))
    if record.questions and "data:image/" in (asked := record.questions[0]):
        record.questions[0], embedded = without_embedded(asked)
        record.steps = [(USER, record.questions[0]) if step == (USER, asked) else step for step in record.steps]
        record.prompt = record.prompt and without_embedded(record.prompt)[0]
        record.images = with_added(record.images, embedded) if embedded else record.images
    if record.images:
        record.images = [_loaded(images, reading) for images in record.images]


def load_chat_images(chat: Chat, added: list[str], reading: Reading) -> None:
    """For a suite, whose conversation is kept whole. `added` are the images of its columns."""
    spoken = [number for number, step in enumerate(chat.steps) if step[0] in (USER, SAID)]
    spoken.sort(key=lambda number: chat.steps[number][0] != USER)
    turns = with_added([list(chat.steps[number][2:]) for number in spoken], added)
    for number, images in zip(spoken, turns, strict=False):
        chat.steps[number] = (*chat.steps[number][:2], *_loaded(images, reading))


def with_added(turns: list[list[str]], added: list[str]) -> list[list[str]]:
    """A column's images fill the parts that only mark a place. The rest go with the first turn."""
    rest = iter(added)
    turns = [[image or next(rest, "") for image in images] for images in turns] or [[]]
    known = {image for images in turns for image in images}
    turns[0] += [image for image in rest if image not in known]
    return turns


def _loaded(images: Iterable[str], reading: Reading) -> list[str]:
    loaded = [_load(image, reading) for image in images]
    for kind in {left_out_kind(image) for image in loaded} - {None, "image"}:
        what = "files are" if kind == "file" else f"{kind} is"
        reading.note(f"the messages' {what} left out: a judge or a variant gets only a mark such as [{kind}].")
    return loaded


def _load(image: str, reading: Reading) -> str:
    if left_out_kind(image):
        return image
    cause = None
    if not is_sendable(image):
        image, cause = _from_file(image, reading.folder) if image else (_NO_DATA, "it is not in the file")
    if reading.options.ignore_images:
        reading.note("images are left out, as asked.")
        return left_out("image", image)
    if cause and cause not in reading.image_faults:
        reading.image_faults.add(cause)
        reading.note(
            f"some images cannot be read, such as {shorten(image, 80)!r}: {cause}. "
            "A judge fails their cases, unless you pass --ignore-images."
        )
    return image


def _from_file(name: str, folder: Path) -> tuple[str, str | None]:
    """The image as a data URL; or else its name, spelt in one way, and why it was not read."""
    if found := _FILE_URL.match(name):
        name = unquote(name[found.end() :])
    elif _NO_FILE.match(name):
        return name, "it is neither an image's data, nor a web address, nor a file"
    name = str(PurePosixPath(name.replace("\\", "/")))
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            return name, "only files within the input's own folder are read"
        if not path.is_file():
            return name, "there is no such file in the input's folder"
        if path.stat().st_size > MAX_IMAGE_FILE:
            return name, f"it is larger than {MAX_IMAGE_FILE >> 20} MiB"
        data = path.read_bytes()
    except (OSError, RuntimeError, ValueError):  # The last two: a circle of links, and a null character.
        return name, "the file cannot be opened"
    if not data or not (raster_type(data) or path.suffix.lower() in _RASTER_SUFFIXES):
        return name, "it is not PNG, JPEG, GIF or WebP"
    return data_url(data, mimetypes.types_map.get(path.suffix.lower())), None
