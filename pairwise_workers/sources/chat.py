"""Chat messages as OpenAI, Anthropic, Gemini, ShareGPT, LangChain, Inspect and OpenTelemetry write them."""

from dataclasses import dataclass, field
from typing import Any

from .reading import BadRecord
from .record import ANSWER, CALL, FAULT, RESULT, SAID, USER, Record, Step
from .values import as_count, as_error, as_text, first_of, is_null

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation"), "tool"),
}
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")
_TOOL_PARTS = (*_CALLS, *_RESULTS)
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


@dataclass
class Chat:
    system: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    has_images: bool = False

    def add(self, messages: list[Any]) -> "Chat":
        for message in messages:
            self._add_message(message)
        return self

    def say(self, role: str, text: str) -> None:
        if role == "system":
            self.system.append(text)
        elif role == "user" and self.steps and self.steps[-1][0] == USER:  # One turn, sent as several messages.
            self.steps[-1] = (USER, f"{self.steps[-1][1]}\n\n{text}")
        else:
            self.steps.append((USER if role == "user" else SAID, text))

    def fill(self, record: Record) -> Record:
        """Give the record this conversation. A turn's answer is the model's last text before the user speaks again."""
        record.has_images |= self.has_images
        record.questions = [step[1] for step in self.steps if step[0] == USER]
        record.prompt = self._with_system(record.questions[0] if record.questions else "") if self.system else None
        if len(self.steps) == 2 and self.steps[0][0] == USER and self.steps[1][0] == SAID:  # The usual case, quickly.
            record.steps = [self.steps[0], (ANSWER, self.steps[1][1])]
            return record
        turns: list[list[Step]] = [[]]
        for step in self.steps:
            if step[0] == USER:
                turns.append([])
            turns[-1].append(step)
        greeting, *turns = turns if len(turns) > 1 else [[], *turns]
        record.steps = greeting
        for number, turn in enumerate(turns, 1):
            record.steps += _with_answer(turn, is_last=number == len(turns))
        return record

    def ask(self, record: Record) -> Record:
        """Give the record these messages as its question. Earlier answers are then context, so they are quoted."""
        spoken = [step for step in self.steps if step[0] in (USER, SAID)]
        record.has_images |= self.has_images
        if len(spoken) == 1:
            record.questions, record.prompt = [spoken[0][1]], self._with_system(spoken[0][1])
        elif spoken:
            quoted = "\n\n".join(f"{'User' if kind == USER else 'Assistant'}: {text}" for kind, text in spoken)
            record.questions, record.prompt = [quoted], self._with_system(quoted, label="")
        return record

    def _with_system(self, question: str, label: str = "User: ") -> str | None:
        system = "\n\n".join(filter(None, self.system))
        return f"System: {system}\n\n{label}{question}" if system else None

    def _add_message(self, message: Any) -> None:
        if not isinstance(message, dict):
            raise BadRecord("a chat message is not an object")
        if message.get("type") in (*_TOOL_PARTS, *_THOUGHTS) and not message.get("role"):
            self._add_parts("assistant", [message])  # The Responses API lists these beside the messages.
            return
        role = _role(message)
        if role is None:
            raise BadRecord(f"a chat message has the unknown role {str(_role_name(message))[:40]!r}")
        content = next((message[key] for key in ("content", "parts", "value", "refusal") if _has(message, key)), None)
        calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
        if role == "tool" and not _has_type(content, _RESULTS):
            self._add_result({**message, "content": content})
        elif content is not None and (content or not calls):
            self._add_parts(role, content if isinstance(content, list) else [content])
        for call in calls:
            self._add_call(call)

    def _add_parts(self, role: str, parts: list[Any]) -> None:
        self.has_images = self.has_images or any(map(_is_image, parts))
        tools = [part for part in parts if _has_type([part], _TOOL_PARTS)]
        texts = [
            text for part in parts if not _has_type([part], _TOOL_PARTS) and (text := _part_text(part)) is not None
        ]
        for part in tools:
            if part["type"] in _RESULTS:
                self._add_result(part)
        if texts:
            self.say(role, "\n".join(texts))
        for part in tools:
            if part["type"] in _CALLS:
                self._add_call(part)

    def _add_call(self, call: dict[str, Any]) -> None:
        name = first_of(call, ("function.name", "name", "function"))
        arguments = first_of(call, ("function.arguments", "arguments", "input", "args"))
        call_id = first_of(call, ("call_id", "id")) or f"call-{len(self.steps)}"
        self.steps.append((CALL, as_text(call_id), as_text(name or ""), as_text(arguments or {})))

    def _add_result(self, result: dict[str, Any]) -> None:
        latest = next((step[1] for step in reversed(self.steps) if step[0] == CALL), "")
        call_id = as_text(first_of(result, ("tool_call_id", "tool_use_id", "call_id", "id")) or latest)
        content = first_of(result, ("content", "response", "result", "output"))
        parts = content if _has_type(content, ("text",)) else [] if content is None else [as_text(content)]
        text = "\n".join(filter(None, map(_part_text, parts)))
        error = as_error(result.get("error"))
        self.steps.append((FAULT if error or result.get("is_error") else RESULT, call_id, error or text))


def _with_answer(turn: list[Step], *, is_last: bool) -> list[Step]:
    said = [index for index, step in enumerate(turn) if step[0] in (SAID, ANSWER)]
    if said:
        return [(ANSWER, step[1]) if index == said[-1] else step for index, step in enumerate(turn)]
    if turn and turn[-1][0] == CALL:  # In a function-calling task the call is the answer, and a judge must see it.
        return [*turn, (ANSWER, "\n".join(f"{step[2]}({step[3]})" for step in turn if step[0] == CALL))]
    return turn if is_last else [*turn, (ANSWER, "")]  # Later answers must stay beside their questions.


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    has_content = any(key in value for key in ("content", "parts", "value", "tool_calls"))
    return (has_content and _role(value) is not None) or value.get("type") == "function_call"


def is_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def reply_messages(value: Any) -> list[Any] | None:
    """The messages in a provider's response, a list of messages or a list of text parts. None for anything else."""
    if is_messages(value):
        return list(value)
    if _has_type(value, ("text", "output_text")):
        return [{"role": "assistant", "content": value}]
    if is_message(value):
        return [value]
    if isinstance(value, dict):
        if is_messages(listed := value.get("messages") or value.get("output")):
            return list(listed or ())
        value = value.get("choices") or value.get("candidates")
    if isinstance(value, list) and value and isinstance(choice := value[0], dict):
        if isinstance(message := choice.get("message") or choice.get("content"), dict):
            return [{"role": "assistant", **message}]
        if "text" in choice and ("finish_reason" in choice or "index" in choice):
            return [{"role": "assistant", "content": choice["text"]}]
    return None


def read_usage(usage: Any, record: Record) -> None:
    if isinstance(usage, dict):
        record.input_tokens = as_count(first_of(usage, ("prompt_tokens", "input_tokens", "prompt")))
        record.output_tokens = as_count(first_of(usage, ("completion_tokens", "output_tokens", "completion")))


def _role_name(message: dict[str, Any]) -> Any:
    return message.get("role") or message.get("from") or message.get("type")


def _role(message: dict[str, Any]) -> str | None:
    return _ROLES.get(str(_role_name(message)).strip().lower())


def _has(message: dict[str, Any], key: str) -> bool:
    return not is_null(message.get(key))


def _has_type(parts: Any, types: tuple[str, ...]) -> bool:
    return isinstance(parts, list) and any(isinstance(part, dict) and part.get("type") in types for part in parts)


def _is_image(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    media = part.get("inline_data") or part.get("inlineData") or part.get("file_data") or part.get("fileData") or part
    kinds = [media.get(key) for key in ("type", "modality", "mime_type", "mimeType")] if isinstance(media, dict) else []
    return "image" in part or any(isinstance(kind, str) and "image" in kind for kind in kinds)


def _part_text(part: Any) -> str | None:
    if not isinstance(part, dict):
        return as_text(part)
    kind = part.get("type")
    if kind in _THOUGHTS or part.get("thought") is True:
        return None
    for key in ("text", "content", "answer", "refusal"):  # Arena-Hard keeps the text under "answer".
        if isinstance(text := part.get(key), str) and kind not in ("blob", "image"):
            return text
    return f"[{kind}]" if isinstance(kind, str) else as_text(part)  # An image or a file: the reader sees that it was.
