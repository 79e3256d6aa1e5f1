"""The many shapes of a message and of its parts, each brought to one."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from ..model.digests import sha256
from ..model.images import ONLY_IMAGES, data_url, embedded_type, is_sendable, left_out, raster_type
from .values import as_error, as_text, is_null

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "model", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation"), "tool"),
}
_LANGCHAIN_CLASS = re.compile(r"(Human|AI|System|Tool|Function)Message(Chunk)?")
_CALL = re.compile(r"\w+_call|(\w+_)?tool_use|program|mcp_approval_request")
_RESULT = re.compile(r"(\w+_)?tool_result|\w+_call_(output|response)|(program|tool_search)_output")
_NOT_SPOKEN = frozenset(
    {
        *("thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoning_deadline", "item_reference"),
        *("compaction", "compaction_trigger", "configuration_update", "current_time_reminder", "additional_tools"),
        *("mcp_list_tools", "mcp_approval_response", "mcp_tool_listing", "container_upload"),
    }
)
# Gemini and Bedrock say what a part is by its key.
_CALL_KEYS = ("functionCall", "function_call", "toolUse", "executableCode", "executable_code")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult", "codeExecutionResult", "code_execution_result")
_NOT_SPOKEN_KEYS = ("reasoningContent", "cachePoint", "thoughtSignature", "thought_signature")
_MEDIA_KEYS = ("inline_data", "inlineData", "file_data", "fileData")
_ARGUMENTS = ("arguments", "input", "args", "queries", "action", "actions", "code", "operation", "revised_prompt")
_OUTPUTS = ("content", "response", "result", "output", "results", "outputs", "tools")
_PLACES = ("image_url", "image", "source", "url", "uri", "file_uri", "fileUri", "data", "bytes", "base64", "content")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType")
_OTHER_MEDIA = re.compile(r"audio|video|file|document|^(?:blob|uri|media|binary)$")
_DATA_URL = re.compile(r"data:([\w/+.-]*)[^,]{0,100}?(;base64)?,", re.I)
_EMBEDDED = re.compile(
    r"!\[[^\]\n]{0,300}\]\((data:image/[^\s)]+)\)|(?:\A|(?<=\w: ))(data:image/[\w+.-]+;base64,[\w+/=-]+)$", re.M
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n")


class Text(NamedTuple):
    text: str
    is_cited: bool = False
    """Anthropic ends a block wherever a citation does, which may be within a sentence."""


class Media(NamedTuple):
    image: str
    placeholder: str | None = None
    """What stands in the text for audio or a file, which no judge gets."""


class Call(NamedTuple):
    id: str | None
    name: str
    arguments: str


class Result(NamedTuple):
    call_id: str | None
    text: str
    failed: bool = False
    name: str | None = None


Part = Text | Media | Call | Result


def unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """LangChain stores a message under `kwargs` beside the path of its class, or under `data` beside its type."""
    if isinstance(inner := message.get("kwargs"), dict) and isinstance(path := message.get("id"), list) and path:
        return {**inner, "type": path[-1]}
    if isinstance(inner := message.get("data"), dict) and "content" in inner and "type" in message:
        return {**inner, "type": message["type"]}
    return message


def role_name(message: dict[str, Any]) -> str:
    return str(message.get("role") or message.get("from") or message.get("type"))


def role_of(message: dict[str, Any]) -> str | None:
    name = role_name(message)
    if name not in _ROLES and (found := _LANGCHAIN_CLASS.fullmatch(name)):
        name = found[1]
    return _ROLES.get(name.strip().lower())


def is_item(message: dict[str, Any]) -> bool:
    """Whether this is a call, a result or the like, which the Responses API lists beside the messages."""
    kind = message.get("type")
    if not isinstance(kind, str) or (message.get("role") and kind != "additional_tools"):
        return False
    return kind in _NOT_SPOKEN or bool(_CALL.fullmatch(kind) or _RESULT.fullmatch(kind))


def is_lone_call(part: Any) -> bool:
    """Strictly, since any list of objects may be asked about."""
    if not isinstance(part, dict):
        return False
    kind = part.get("type")
    is_call = kind in ("tool_use", "custom_tool_call") and "name" in part and "input" in part
    return kind == "function_call" or is_call


def read_part(part: Any) -> list[Part]:
    if not isinstance(part, dict):
        return [Text(as_text(part))]
    kind = _kind(part)
    if kind in _NOT_SPOKEN or part.get("thought") is True:
        return []
    if kind not in ("text", "input_text", "output_text") and (found := _tool_parts(part, kind) or _media(part, kind)):
        return found
    for key in ("text", "content", "answer", "refusal"):  # Arena-Hard keeps the text under "answer".
        if isinstance(text := part.get(key), str):
            return [Text(text, bool(part.get("citations")))]
    if any(key in part for key in _NOT_SPOKEN_KEYS):
        return []
    return [Text(f"[{kind}]" if kind else as_text(part))]


def read_call(call: dict[str, Any], name: str = "") -> Call:
    function = call.get("function") or call.get("custom")
    inner = function if isinstance(function, dict) else {}
    name = inner.get("name") or call.get("name") or (None if inner else function) or name
    arguments = _first(inner, _ARGUMENTS) or _first(call, _ARGUMENTS)
    return Call(_text_at(call, ("call_id", "id", "toolUseId")), as_text(name), as_text(arguments or {}))


def read_result(result: dict[str, Any]) -> Result:
    content = _first(result, _OUTPUTS)
    if isinstance(content, dict) and str(content.get("type")).endswith("_error"):  # From one of Anthropic's own tools.
        result = {**result, "error": content.get("error_code") or content["type"]}
    listed = content if isinstance(content, list) else [content] if result.get("type") == "computer_call_output" else []
    if any(_is_text_or_media(part) for part in listed if isinstance(part, dict)):
        text = "\n".join(filter(None, (_shown(found) for part in listed for found in read_part(part))))
    else:
        text = "" if content is None else as_text(_readable(content))
    error = as_error(result.get("error"))
    failed = error or result.get("is_error") or result.get("status") in ("error", "failed")
    call_id = _text_at(result, ("tool_call_id", "tool_use_id", "call_id", "toolUseId", "id"))
    return Result(call_id, error or text, bool(failed or result.get("outcome") == "OUTCOME_FAILED"), result.get("name"))


def image_at(value: Any, media_type: str | None = None) -> str | None:
    """The image in a URL, a path, base64, bytes or an object that holds one. Equal data gives equal text."""
    if isinstance(value, dict):
        place = _first(value, (*_PLACES, "src", "path"))
        if place is None and (name := _text_at(value, ("file_id", "s3Location"))):
            return f"upload:{name}"
        is_data = value.get("type") == "base64" or any(place is value.get(key) for key in ("data", "bytes", "base64"))
        return image_at(place, (_text_at(value, _MEDIA_TYPES) or "image/png") if is_data else None)
    if isinstance(value, bytes | bytearray):
        return data_url(bytes(value), media_type) if value and (media_type or raster_type(bytes(value))) else None
    if not isinstance(value, str) or not (text := value.strip()):
        return None
    if found := _DATA_URL.match(text):
        text, media_type = text[found.end() :], found[1].lower()
        if not found[2]:
            return data_url(unquote_to_bytes(text), media_type)
    elif not embedded_type(text[:16].translate(_URL_SAFE)) and not (media_type and ":" not in text[:10]):
        return text
    if not _BASE64.fullmatch(text) and not _BASE64.fullmatch(text := text.translate(_URL_SAFE)):
        return f"not-base64:{sha256(text.encode(errors='replace')).hex()[:16]}"
    if len(text := text.rstrip("=")) % 4 == 1:
        text = text[:-1]
    return f"data:{embedded_type(text) or media_type};base64,{text}{'=' * (-len(text) % 4)}"


def without_embedded(text: str) -> tuple[str, list[str]]:
    """A text may be a data URL, or hold one in Markdown or after a label. As text, it would cost a judge a fortune."""
    return _EMBEDDED.sub(ONLY_IMAGES, text), [
        image_at(found[1] or found[2]) or "" for found in _EMBEDDED.finditer(text)
    ]


def _tool_parts(part: dict[str, Any], kind: str) -> list[Part]:
    if _RESULT.fullmatch(kind):
        return [read_result(part)]
    if _CALL.fullmatch(kind):
        call = read_call(part, kind.removesuffix("_call"))
        if kind == "image_generation_call" and (image := image_at(part.get("result"), "image/png")):
            return [call, Result(call.id, "[image]"), Media(image)]
        # A tool that the provider ran has its result in the same item.
        has_run = _first(part, (*_OUTPUTS, "error")) is not None or part.get("status") == "failed"
        return [call, read_result(part)] if has_run else [call]
    if isinstance(inner := _first(part, _CALL_KEYS), dict):
        return [read_call(inner, "code_execution")]
    if isinstance(inner := _first(part, _RESULT_KEYS), dict):
        return [read_result(inner)]
    return []


def _media(part: dict[str, Any], kind: str) -> list[Part]:
    media = inner if isinstance(inner := _first(part, _MEDIA_KEYS), dict) else part
    labels = f"{kind} {media.get('modality')} {_first(media, _MEDIA_TYPES)}"
    if "image" in labels or kind == "computer_screenshot" or (not kind and part.get("image") is not None):
        if kind == "blob":
            media = {**media, "data": media.get("content")}
        # With no place, as in Hugging Face's chat templates, the part stands for an image in a column.
        return [Media(image_at(media) or "")]
    if media is not part and embedded_type(str(media.get("data"))[:16]):
        return [Media(image_at(media) or "")]
    keyed = None if kind else next((key for key in ("audio", "video", "document") if part.get(key)), None)
    if media is not part or keyed or (_OTHER_MEDIA.search(kind) and not isinstance(part.get("text"), str)):
        name = next((name for name in ("audio", "video") if name in f"{labels} {keyed}"), "file")
        return [Media(left_out(name, as_text(part)), f"[{kind or name}]")]
    return []


def _is_text_or_media(part: dict[str, Any]) -> bool:
    """A tool's own data may have a type such as "file", and then stays as it is."""
    if _kind(part) in ("text", "input_text") or part.keys() == {"text"}:
        return True
    return any(isinstance(found, Media) and is_sendable(found.image) for found in _media(part, _kind(part)))


def _kind(part: dict[str, Any]) -> str:
    return str(part.get("type") or "")


def _shown(part: Part) -> str:
    """Within a tool's result, which a judge gets as text."""
    if isinstance(part, Media):
        return part.placeholder or "[image]"
    return part.name if isinstance(part, Call) else part.text


def _readable(content: Any) -> Any:
    """Anthropic's search results each hold pages of encrypted text."""
    if isinstance(content, list) and any(isinstance(item, dict) and "encrypted_content" in item for item in content):
        return [{key: value for key, value in item.items() if key != "encrypted_content"} for item in content]
    return content


def _first(source: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((source[key] for key in keys if key in source and not is_null(source[key])), None)


def _text_at(source: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return as_text(value) if (value := _first(source, keys)) else None
