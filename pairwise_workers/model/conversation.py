"""Chat messages, in the one form that this package passes around: that of OpenAI's chat completions."""

from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]
"""It has a `role` and a `content`, which is a text, or a list of `text` and `image_url` parts."""


def message(role: str, text: str, images: Sequence[str] = ()) -> Message:
    """Each image is a URL: a data URL, or one that is handed to the provider."""
    if not images:
        return {"role": role, "content": text}
    texts = [{"type": "text", "text": text}] if text else []
    return {"role": role, "content": [*texts, *({"type": "image_url", "image_url": {"url": url}} for url in images)]}


def parts_of(said: Message) -> list[dict[str, Any]]:
    content = said.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def text_of(said: Message) -> str:
    return "\n".join(part["text"] for part in parts_of(said) if part["type"] == "text")


def images_of(said: Message) -> list[str]:
    return [part["image_url"]["url"] for part in parts_of(said) if part["type"] == "image_url"]
