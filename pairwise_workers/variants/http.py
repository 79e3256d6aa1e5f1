"""An HTTP service as a variant. Its 429s, 5xx errors and broken connections are treated as a provider's."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from ag2.config import ModelConfig
from ag2.eval import Task, Trace

from ..llm.allowance import secret_from
from ..llm.endpoint import SERVICE, Endpoint
from ..llm.faults import ProviderError
from ..llm.meter import Answer
from ..llm.run_meter import RunMeter
from ..llm.transport import post, proxy_for
from ..model.component import RunsOn
from ..model.context import task_context
from ..model.conversation import Message
from ..model.errors import InputError
from ..model.outcome import CaseFailed, FailureKind
from ..model.packing import is_plain
from ..model.placeholders import fill, only_placed, placed
from ..model.provenance import VariantInfo
from ..model.secrets import named_texts, names_a_secret, redact, redact_strings, remember_spellings, secrets_in_query
from ..model.spec import Column
from ..model.text import shorten
from ..sources.reading import BadRecord
from ..sources.record import to_trace
from ..sources.returned import read_reply
from ..sources.values import MISSING, lookup
from .playing import play
from .script import ALWAYS_KNOWN, input_named, script_of, unplaced, values_for
from .variant import Variant, checked_template, info_of

_PAGE = re.compile(r"\A\s*<(?!think)[!?a-z]|<html", re.I)
_CHARSET = re.compile(r"charset=\W?([\w-]+)")
_NOT_ONE_TEXT = re.compile(r"event-stream|ndjson|^(image|audio|video)/|application/pdf")
_FILLED_BY_US = (*ALWAYS_KNOWN, "messages", "conversation_id")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.A)


class HttpVariant(Variant):
    kind = "http"
    to_see_all = "{messages} in its body would send the whole task."

    def __init__(
        self,
        url: str,
        body: Any,
        answer: str | None,
        headers: dict[str, str],
        header_env: dict[str, str],
        template: str | None,
    ) -> None:
        self._secrets = [*_secrets_in_url(url), *_secrets_in(headers), *_secrets_in(body)]
        for secret in self._secrets:
            remember_spellings(secret)
        self.name = url
        for secret in _secrets_in_url(url):  # `redact` passes over short ones.
            self.name = re.sub(f"(?<=[=:/]){re.escape(secret)}(?=[&@#]|$)", "***", self.name)
        self.name = redact(self.name)
        self.template = template
        self._arguments = {"url": url, "body": body, "answer": answer, "headers": headers, "header_env": header_env}
        self._url, self._body, self._answer, self._headers, self._header_env = url, body, answer, headers, header_env
        self._proxy = proxy_for(url)
        self._endpoint = Endpoint(SERVICE, self.name.partition("?")[0], self.short_name)
        self._places = {name for _, text in named_texts(body) for name in placed(text)}

    @property
    def short_name(self) -> str:
        parts = urlsplit(self.name)
        return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")

    @property
    def runs_on(self) -> RunsOn:
        return RunsOn.MODEL_LOOP

    @property
    def local_reason(self) -> str | None:
        if self._secrets or redact_strings(self._arguments) != self._arguments:
            return "its URL, headers or body hold a secret (send it in a header, and name its variable in header_env)"
        return None

    def column(self, side: str) -> Column:
        return Column(key=side, kind=self.kind, arguments=self._arguments | {"template": self.template})

    @classmethod
    def from_column(cls, column: Column) -> "HttpVariant":
        return http_variant(**column.arguments)

    def own_urls(self) -> list[str]:
        return [self._url]

    def secret_variables(self) -> list[str]:
        return list(self._header_env.values())

    def needed_inputs(self) -> set[str]:
        return super().needed_inputs() | (self._places - set(_FILLED_BY_US))

    def unseen(self, task: Task) -> list[str]:
        if self._body is None:
            return []
        if "messages" in self._places:
            return [] if self.template is None else unplaced(task, self._places | placed(self.template))
        script = script_of(task)
        earlier = ["the earlier turns"] * (len(script.turns) > 1 or bool(script.opening))
        return earlier + unplaced(task, self._places | placed(self.template or ""))

    def info(self, given: Sequence[ModelConfig]) -> VariantInfo:
        body = None if self._body is None else json.dumps(redact_strings(self._body), ensure_ascii=False)
        return info_of((), None, "\n".join(filter(None, (self.template, body))), self.name)

    async def produce(self, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
        headers = {"Content-Type": "application/json", **self._headers}
        for name, variable in self._header_env.items():
            secret = secret_from(variable)
            headers[name] = f"Bearer {secret}" if name.lower() == "authorization" and " " not in secret else secret

        async def send(data: bytes) -> Answer[tuple[str, str]]:
            reply = await post(
                meter.clients.session, self._url, data, headers, proxy=self._proxy, timeout=None, follow=False
            )
            content_type = reply.headers.get("Content-Type", "").lower()
            text = redact(_decoded(reply.body, content_type), urls=False)  # A service may echo what it was sent.
            if reply.status >= 400:
                raise ProviderError(reply.status, shorten(redact(text), 1000), reply.headers)
            if reply.status in (202, 204):
                raise CaseFailed(
                    FailureKind.PROVIDER_ERROR, f"{self.name} replied with HTTP {reply.status}, and so with no answer."
                )
            return Answer((text, content_type), None, reply.headers)

        conversation_id = str(uuid4())

        async def take_turn(messages: list[Message], question: str) -> Trace:
            data = json.dumps(self._request(task, messages, question, conversation_id), default=str).encode()
            try:
                return self._trace_of(*await meter.call(self._endpoint, lambda: send(data), 0))
            except ProviderError as error:
                raise CaseFailed(FailureKind.PROVIDER_ERROR, f"{self.name}: {error}") from None

        return await play(script_of(task, self.template), take_turn, meter)

    def _request(self, task: Task, messages: list[Message], question: str, conversation_id: str) -> Any:
        if self._body is None:
            context = {name: task.inputs[name] for name in task_context(task)}
            return {"task_id": task.task_id, "input": question, "messages": messages} | (
                {"inputs": context} if context else {}
            )
        texts = values_for(task, self._places, question) | {"messages": json.dumps(messages, ensure_ascii=False)}
        whole = {name: input_named(task, name) for name in self._places - set(_FILLED_BY_US)}
        return _filled(self._body, texts | {"conversation_id": conversation_id}, whole | {"messages": messages})

    def _trace_of(self, text: str, content_type: str) -> Trace:
        try:
            record = read_reply(self._answer_in(text, content_type), unwrap=self._answer is None)
        except BadRecord as error:
            shown = shorten(redact(text), 300)
            raise CaseFailed(
                FailureKind.PROVIDER_ERROR, f"The reply of {self.name} cannot be read: {error}. It is {shown!r}"
            ) from None
        if record.error is not None:
            raise CaseFailed(FailureKind.PROVIDER_ERROR, f"{self.name} replied with an error: {record.error}")
        return to_trace(record)

    def _answer_in(self, text: str, content_type: str) -> Any:
        # Flask and Express call any text HTML.
        if ("html" in content_type and _PAGE.search(text)) or _NOT_ONE_TEXT.search(content_type):
            raise BadRecord(f"it is {content_type.partition(';')[0]}, and not one JSON document or plain text")
        if "\0" in text:
            raise BadRecord("it is not text")
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            if "json" in content_type or self._answer is not None:
                raise BadRecord("it is not JSON") from None
            return text
        if self._answer is None and not isinstance(document, dict | list) and "json" not in content_type:
            return text
        found = document if self._answer is None else lookup(document, self._answer)
        if found is MISSING or found is None:
            raise BadRecord("it is null" if self._answer is None else f"it has nothing at {self._answer!r}")
        return found


def _decoded(body: bytes, content_type: str) -> str:
    if charset := _CHARSET.search(content_type):
        with suppress(LookupError, ValueError):
            return body.decode(charset[1]).removeprefix("\ufeff")
    return body.decode("utf-8-sig", errors="replace")


def _secrets_in(data: Any) -> list[str]:
    return [text for name, text in named_texts(data) if text and names_a_secret(name) and not placed(text)]


def _secrets_in_url(url: str) -> list[str]:
    parts = urlsplit(url)
    return [secret for secret in (parts.password or parts.username, *secrets_in_query(url)) if secret]


def _filled(body: Any, texts: Mapping[str, str], whole: Mapping[str, Any]) -> Any:
    """A text that is one placeholder becomes its value, which may be a list or a number."""
    if isinstance(body, dict):
        return {name: _filled(item, texts, whole) for name, item in body.items()}
    if isinstance(body, list | tuple):
        return [_filled(item, texts, whole) for item in body]
    if not isinstance(body, str):
        return body
    name = only_placed(body)
    return whole[name] if name is not None and name in whole else fill(body, texts)


def http_variant(
    url: str,
    *,
    body: Any = None,
    answer: str | None = None,
    headers: Mapping[str, str] | None = None,
    header_env: Mapping[str, str] | None = None,
    template: str | None = None,
) -> HttpVariant:
    """A variant that is a JSON POST for each turn.

    Args:
        url: It gets `task_id`, `input` and `messages`, and `inputs` if the task has context.
        body: Another body, as plain data. Its texts may hold {input}, {messages}, {task_id}, the task's inputs,
            and {conversation_id}, which is new each time that a task is asked.
        answer: The path of the answer in the reply, such as "data.reply". By default the usual names are tried.
        headers: Further headers, which hold no secret.
        header_env: By header, the variable that holds its secret wherever the run's cases run.
        template: Makes the first question from the task's inputs.
    """
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        is_url = (
            parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1
        )
    except ValueError:
        is_url = False
    if not is_url:
        raise InputError(redact(f"{url!r} is no endpoint. Write it as https://host/path."))
    headers, header_env = dict(headers or {}), dict(header_env or {})
    for name, value in [*headers.items(), *header_env.items()]:
        if not _HEADER_NAME.fullmatch(str(name)) or not isinstance(value, str) or not value.isprintable():
            raise InputError(f"The header {name!r} must have a plain name, and one line of text as its value.")
    if not all(map(_VARIABLE.fullmatch, header_env.values())):
        raise InputError(
            "header_env takes the name of a variable for each header, such as SERVICE_TOKEN, and not the secret."
        )
    if body is not None and not (is_plain(body) and isinstance(body, dict | list)):
        raise InputError('body takes plain data, such as {"query": "{input}"}.')
    if body is not None and not any(placed(text) - {"conversation_id"} for _, text in named_texts(body)):
        raise InputError("The body has no placeholder, so every task would be asked the same. Write {input} in it.")
    return HttpVariant(url, body, answer, headers, header_env, checked_template(template))
