"""Chat messages as OpenAI, Anthropic, Gemini, Bedrock, ShareGPT, LangChain, Inspect and OpenTelemetry write them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from ..model.images import ONLY_IMAGES, left_out, only_images
from .chat_parts import (
    Call,
    Media,
    Part,
    Result,
    Text,
    image_at,
    is_item,
    is_lone_call,
    read_call,
    read_part,
    read_result,
    role_name,
    role_of,
    unwrapped,
    without_embedded,
)
from .reading import BadRecord
from .record import ANSWER, CALL, FAULT, RESULT, SAID, USER, Record, Step
from .values import as_text, is_null

_PLAIN_ROLES = ("user", "assistant", "system")
_BESIDE_CONTENT = ("tool_calls", "function_call", "additional_kwargs", "images", "audio")
_CONTENT_KEYS = ("content", "parts", "value", "refusal")
_STOP_KEYS = (
    *("finish_reason", "finishReason", "stop_reason", "stopReason"),
    *("reason", "blockReason", "block_reason"),
)
_STOP_HOLDERS = ("choices", "candidates", "incomplete_details", "promptFeedback", "prompt_feedback")
_NORMAL_STOPS = ("stop", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call")


@dataclass
class Chat:
    system: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def add(self, messages: list[Any]) -> "Chat":
        for message in messages:
            self._add_message(message)
        return self

    def say(self, role: str, text: str, images: Sequence[str] = ()) -> None:
        if "data:image/" in text:
            text, embedded = without_embedded(text)
            images = [*images, *embedded]
        if role == "system":
            self.system.append(text)
            if not images:
                return
            role, text = "user", ""  # Providers take images only from the user.
        if role == "user" and self.steps and self.steps[-1][0] == USER:  # One turn, sent as several messages.
            _, earlier, *shown = self.steps.pop()
            texts = [part for part in (earlier, text) if part not in ("", ONLY_IMAGES) or not (shown or images)]
            text, images = "\n\n".join(texts), [*shown, *images]
        self.steps.append((USER if role == "user" else SAID, text or (ONLY_IMAGES if images else ""), *images))

    def fill(self, record: Record) -> Record:
        """Give the record this conversation. A turn's answer is the model's last text before the user speaks again."""
        asked = [step for step in self.steps if step[0] == USER]
        record.questions, steps = [step[1] for step in asked], self.steps
        record.prompt = self._with_system(record.questions[0] if record.questions else "") if self.system else None
        if any(len(step) > 2 for step in asked):
            record.images = [list(step[2:]) for step in asked]
            steps = [step[:2] if step[0] == USER else step for step in steps]
        if len(steps) == 2 and steps[0][0] == USER and steps[1][0] == SAID:  # The usual case, quickly.
            record.steps = [steps[0], (ANSWER, *steps[1][1:])]
            return record
        turns: list[list[Step]] = [[]]
        for step in steps:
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
        if images := [image for step in spoken for image in step[2:]]:
            record.images = [images]
        if len(spoken) == 1:
            record.questions, record.prompt = [spoken[0][1]], self._with_system(spoken[0][1])
        elif spoken:
            quoted = "\n\n".join(map(_quoted, spoken))
            record.questions, record.prompt = [quoted], self._with_system(quoted, label="")
        return record

    def _with_system(self, question: str, label: str = "User: ") -> str | None:
        system = "\n\n".join(filter(None, self.system))
        return f"System: {system}\n\n{label}{question}" if system else None

    def _add_message(self, message: Any) -> None:
        if not isinstance(message, dict):
            raise BadRecord("a chat message is not an object")
        is_plain = message.get("role") in _PLAIN_ROLES and not any(map(message.get, _BESIDE_CONTENT))
        if is_plain and isinstance(text := message.get("content"), str):  # The usual case, quickly.
            return self.say(message["role"], text)
        if is_item(message):
            return self._add_parts("assistant", read_part(message))
        message = unwrapped(message)
        # Gemini lets a lone message go without a role.
        role = role_of(message) or ("user" if message.keys() == {"parts"} else None)
        if role is None:
            raise BadRecord(f"a chat message has the unknown role {role_name(message)[:40]!r}")
        content = next((message[key] for key in _CONTENT_KEYS if not is_null(message.get(key))), None)
        listed = content if isinstance(content, list) else [] if content is None else [content]
        parts = [found for part in listed for found in read_part(part)]
        if role == "tool" and not any(isinstance(part, Result) for part in parts):
            return self._add_parts(role, [read_result({**message, "content": content})])
        if is_plain and len(parts) == 1 and isinstance(parts[0], Text):
            return self.say(role, parts[0].text)
        # LangChain repeats the calls that are among the parts.
        made = {part.id for part in parts if isinstance(part, Call)} - {None}
        calls = [call for call in map(read_call, _calls_in(message)) if call.id not in made]
        self._add_parts(role, [*(parts if content or not calls else ()), *_media_beside(message), *calls])

    def _add_parts(self, role: str, parts: list[Part]) -> None:
        """A tool that the provider ran stands within the message, between what was said before it and after."""
        for are_results, group in groupby(parts, lambda part: isinstance(part, Result)):
            run = list(group)
            if not are_results:
                self._add_speech(role, run)
            for part in run:
                if isinstance(part, Call):
                    self.steps.append((CALL, part.id or f"call-{len(self.steps)}", part.name, part.arguments))
                elif isinstance(part, Result):
                    self.steps.append((FAULT if part.failed else RESULT, self._call_of(part), part.text))

    def _add_speech(self, role: str, parts: list[Part]) -> None:
        shown = (part.placeholder if isinstance(part, Media) else getattr(part, "text", None) for part in parts)
        texts = [text for text in shown if text is not None]
        images = [part.image for part in parts if isinstance(part, Media)]
        if texts or images:
            is_cited = any(isinstance(part, Text) and part.is_cited for part in parts)
            self.say(role, ("" if is_cited else "\n").join(texts), images)

    def _call_of(self, result: Result) -> str:
        """Gemini's results have no id. Each belongs to the earliest open call of its name."""
        if result.call_id:
            return result.call_id
        calls = [step for step in self.steps if step[0] == CALL]
        done = {step[1] for step in self.steps if step[0] in (RESULT, FAULT)}
        named = (step[1] for step in calls if step[2] == result.name and step[1] not in done)
        return next(named, calls[-1][1] if calls else "")


def _calls_in(message: dict[str, Any]) -> list[Any]:
    for holder in (message, message.get("additional_kwargs")):
        if isinstance(holder, dict) and (holder.get("tool_calls") or holder.get("function_call")):
            return list(holder.get("tool_calls") or [holder["function_call"]])
    return []


def _media_beside(message: dict[str, Any]) -> list[Part]:
    """Ollama and OpenRouter list images beside the content, and OpenAI puts a spoken reply there."""
    images = message.get("images")
    found: list[Part] = [Media(at) for image in images if (at := image_at(image))] if isinstance(images, list) else []
    if isinstance(audio := message.get("audio"), dict):
        found.append(Media(left_out("audio", as_text(audio.get("data"))), audio.get("transcript") or "[audio]"))
    return found


def _quoted(step: Step) -> str:
    marks = f" {ONLY_IMAGES}" * (len(only_images(step[2:])) - (step[1] == ONLY_IMAGES))
    return f"{'User' if step[0] == USER else 'Assistant'}: {step[1]}{marks}"


def _with_answer(turn: list[Step], *, is_last: bool) -> list[Step]:
    said = [index for index, step in enumerate(turn) if step[0] in (SAID, ANSWER)]
    if said:
        # The user got every image of the turn, whether it came before the last text or after.
        images = [image for index in said for image in turn[index][2:]]
        texts = [turn[index][1] for index in said if turn[index][1] != ONLY_IMAGES] or [ONLY_IMAGES]
        return [
            (ANSWER, texts[-1], *images) if index == said[-1] else step[:2] if index in said else step
            for index, step in enumerate(turn)
        ]
    if turn and turn[-1][0] == CALL:  # In a function-calling task the call is the answer, and a judge must see it.
        return [*turn, (ANSWER, "\n".join(f"{step[2]}({step[3]})" for step in turn if step[0] == CALL))]
    return turn if is_last else [*turn, (ANSWER, "")]  # Later answers must stay beside their questions.


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    value = unwrapped(value)
    has_content = any(key in value for key in ("content", "parts", "value", "tool_calls"))
    return (has_content and role_of(value) is not None) or is_lone_call(value)


def is_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def is_parts(value: Any) -> bool:
    """Whether this is the content of one message."""
    objects = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
    return any(map(_is_surely_a_part, objects)) and not any(map(role_of, objects))


def _is_surely_a_part(item: dict[str, Any]) -> bool:
    """Structured output may well have a type of "image", but hardly the data as well."""
    if item.get("type") in ("text", "input_text", "output_text", "image_url", "input_image"):
        return True
    return not is_item(item) and any(
        isinstance(part, Media) and part.image.startswith("data:image/") for part in read_part(item)
    )


def reply_messages(value: Any) -> list[Any] | None:
    """The messages in a provider's response, a list of messages or a list of parts. None for anything else."""
    if is_parts(value):
        return [{"role": "assistant", "content": value}]
    if is_messages(value):
        return list(value)
    if is_message(value):
        return [value]
    if isinstance(value, dict):
        listed = value.get("messages") or value.get("output")
        if is_messages(listed) or (isinstance(listed, list) and value.get("object") == "response"):
            return list(listed or ())
        # Ollama has one message, Bedrock has it under `output`, and Google's ADK under `content`.
        for said in ((listed if isinstance(listed, dict) else value).get("message"), value.get("content")):
            if is_message(said):
                return [said]
        if "created" in value and (images := _generated_images(value.get("data"))):
            return [{"role": "assistant", "images": images}]
        value = value.get("choices") or value.get("candidates")
    if isinstance(value, list) and value and isinstance(choice := value[0], dict):
        if isinstance(message := choice.get("message") or choice.get("content"), dict):
            return [{**message, "role": message.get("role") or "assistant"}]
        if "text" in choice and ("finish_reason" in choice or "index" in choice):
            return [{"role": "assistant", "content": choice["text"]}]
    return None


def _generated_images(listed: Any) -> list[str]:
    """In a response of OpenAI's Images API."""
    items = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    is_ours = all(item.keys() <= {"b64_json", "url", "revised_prompt"} for item in items)
    return [image for item in items if is_ours and (image := item.get("b64_json") or item.get("url"))]


def _is_error_body(value: Any) -> bool:
    """What a provider sends in place of a response. A model's own `{"error": "..."}` is an answer."""
    if not isinstance(value, dict) or not isinstance(error := value.get("error"), dict) or not error.get("message"):
        return False
    others = {key for key, item in value.items() if item is not None} - {"error", "type", "request_id"}
    return not others and any(error.get(key) for key in ("type", "code", "status"))


def reply_error(value: Any) -> str | None:
    """Why a provider's response holds no answer: it failed, or was cut off, filtered or refused before it had one."""
    if not isinstance(value, dict):
        return None
    if _is_error_body(value):
        return as_text(value["error"]["message"])
    holder = next(filter(None, map(value.get, _STOP_HOLDERS)), None)
    holder = holder[0] if isinstance(holder, list) else holder
    keys = _STOP_KEYS if isinstance(holder, dict) else ("stop_reason", "stopReason")
    reason = next(filter(None, map((holder if isinstance(holder, dict) else value).get, keys)), None)
    if reason is None and value.get("object") == "response" and value.get("status") not in (None, "completed"):
        reason = value["status"]
    if not isinstance(reason, str) or reason.lower() in _NORMAL_STOPS:
        return None
    is_geminis = isinstance(holder, dict) and bool(holder.keys() & {"finishReason", "blockReason", "block_reason"})
    if (messages := reply_messages(value)) is None and not is_geminis:
        return None  # A record of the user's own, which happens to have such a field.
    if any(step[0] == SAID and step[1].strip() for step in Chat().add(messages or []).steps):
        return None
    return f"the reply ended with no answer ({reason[:100]})"
