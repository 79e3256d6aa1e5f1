"""The images of a question or an answer.

An image is a text: a data URL, a URL that is handed to the provider, or else the name of one that could not be read.
Audio and files stand among them as a kind and a digest. No model gets those, but they tell tasks and answers apart.
"""

import base64
import re
from collections.abc import Iterable

from ag2.eval import Task, Trace
from ag2.events import BinaryInput, BinaryType, FileIdInput, ModelRequest, ModelResponse, UrlInput

from .answers import answering_responses
from .conversation import Message, images_of
from .digests import sha256
from .text import shorten

IMAGES = "images"
"""Key in a `ModelMessage`'s metadata of the images that came with its text."""
ONLY_IMAGES = "[image]"
"""The text of a message that has none of its own, so that it does not count as empty."""
IMAGE_TOKENS = 1000
"""A guess for any image. Providers scale images down, so the size of the file says nothing."""

RASTER_URL = re.compile(
    r"data:(image/(?:png|jpeg|gif|webp));base64,(?:[A-Za-z0-9+/]{4})++(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
)
DATA_URL_HEAD = re.compile(r"data:([\w/+.-]+);base64,")
"""Of a data URL as this package writes it. Its group is the media type."""

Turns = list[list[str]]
"""The images of each turn. Empty if no turn has any."""

_LEFT_OUT = "left-out:"
_SENDABLE = re.compile(r"data:image/[\w+.-]+;base64,|(?:https?|gs)://")
_SIGNATURES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}
_RASTER = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()), re.S)


def raster_type(data: bytes) -> str | None:
    """The media type of the four formats that browsers and providers all take, from the first 12 bytes."""
    return f"image/{found.lastgroup}" if (found := _RASTER.match(data)) else None


def embedded_type(text: str) -> str | None:
    """The same for base64, with or without the head of a data URL."""
    start = text.find(",", 0, 100) + 1 if text.startswith("data:") else 0
    try:
        return raster_type(base64.b64decode(text[start : start + 16], validate=True))
    except ValueError:
        return None


def data_url(data: bytes, media_type: str | None = None) -> str:
    return f"data:{raster_type(data) or media_type or 'image/png'};base64,{base64.b64encode(data).decode()}"


def is_sendable(image: str) -> bool:
    """A path is never sent: a local server might open it."""
    return _SENDABLE.match(image) is not None


def left_out(kind: str, content: str) -> str:
    return f"{_LEFT_OUT}{kind}:{sha256(content.encode(errors='surrogatepass')).hex()[:16]}"


def left_out_kind(image: str) -> str | None:
    return image.split(":")[1] if image.startswith(_LEFT_OUT) else None


def image_kind(image: str) -> str:
    """Only images of one kind can be told to be equal, since no URL is fetched."""
    if is_sendable(image):
        return "data" if image.startswith("data:") else "url"
    return "left out" if left_out_kind(image) else "name"


def only_images(images: Iterable[str]) -> list[str]:
    return [image for image in images if not image.startswith(_LEFT_OUT)]


def flat(turns: Turns) -> list[str]:
    return [image for turn in turns for image in turn]


def described(image: str) -> str:
    """For a person to read."""
    if kind := left_out_kind(image):
        return f"{kind}, left out"
    if image.startswith("data:"):
        head = image[:100].partition(",")[0]
        return f"{head[5:].partition(';')[0]}, {(len(image) - len(head)) * 3 // 4000 + 1:,} kB"
    return shorten(image, 200) + ("" if is_sendable(image) else ", not read")


def extra_characters(messages: Iterable[Message]) -> int:
    """What to add to the length of these messages as JSON, so that an image counts as `IMAGE_TOKENS`."""
    lists = (said for said in messages if isinstance(said.get("content"), list))
    return sum(4 * IMAGE_TOKENS - len(image) for said in lists for image in images_of(said))


def task_images(task: Task) -> Turns:
    """One list for each of the user's messages, with those that were shown before it."""
    messages = task.inputs.get("messages")
    turns: Turns = []
    earlier: list[str] = []
    for said in messages if isinstance(messages, list) else ():
        try:
            earlier += images_of(said)
        except (AttributeError, LookupError, TypeError):  # A task that no suite has read may hold anything.
            continue
        if said.get("role") == "user":
            turns.append(earlier)
            earlier = []
    return _if_any(turns)


def asked_images(trace: Trace) -> Turns:
    requests = trace.events_of(ModelRequest)
    return _if_any([[image for part in request.parts if (image := _image_in(part))] for request in requests])


def question_images(task: Task, a: Trace | None, b: Trace | None) -> tuple[Turns, Turns, Turns]:
    """Those of the task, and then A's and B's own, which they have only if they were given different ones."""
    of_a, of_b = (asked_images(trace) if trace is not None else [] for trace in (a, b))
    if _is_whole(of_a) and _is_whole(of_b) and only_images(flat(of_a)) != only_images(flat(of_b)):
        return [], of_a, of_b
    known = [turns for turns in (task_images(task), of_a, of_b) if turns]
    return next(filter(_is_whole, known), known[0] if known else []), [], []


def answer_images(trace: Trace) -> Turns:
    """One list for each of the trace's `answers`."""
    return _if_any([_images_of(response) for response in answering_responses(trace)])


def _images_of(response: ModelResponse) -> list[str]:
    listed = response.metadata.get(IMAGES)
    images = [image for image in listed if isinstance(image, str)] if isinstance(listed, list | tuple) else []
    return images + [data_url(file.data) for file in response.files or () if raster_type(file.data)]


def _image_in(part: object) -> str | None:
    if isinstance(part, UrlInput):
        return part.url if part.kind == BinaryType.IMAGE else left_out("file", part.url)
    if isinstance(part, BinaryInput):
        embedded = data_url(part.data, part.media_type)
        return embedded if embedded.startswith("data:image/") else left_out("file", embedded)
    return left_out("file", part.file_id) if isinstance(part, FileIdInput) else None


def _is_whole(turns: Turns) -> bool:
    images = only_images(flat(turns))
    return bool(images) and all(map(is_sendable, images))


def _if_any(turns: Turns) -> Turns:
    return turns if any(turns) else []
