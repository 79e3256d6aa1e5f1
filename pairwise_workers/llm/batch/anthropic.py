"""Anthropic's Message Batches API. It is called without the SDK, which would hold a whole batch in memory."""

import json
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import IO, Any

from ag2.config import ModelConfig

from ...model.conversation import Message, parts_of, text_of
from ...model.images import DATA_URL_HEAD
from ..bodies import raise_if_failed
from ..configs import chosen_settings
from ..endpoint import api_key, endpoint_of
from ..faults import ProviderError
from ..history import system_texts
from ..prices import Tokens
from .api import EXPIRED, BatchApi, RemoteBatch, as_json, failed, is_gone
from .meter import Call, Result

_VERSION = "2023-06-01"
_IN_BODY = ("temperature", "top_p", "top_k", "stop_sequences", "metadata", "service_tier")
_OPENING, _CLOSING = b'{"requests":[', b"]}"
_BAD_LINE = re.compile(r"\brequests\.(\d+)\.params\b")
# A result names its error's type, and this is the status that a call of its own would have had.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicBatches(BatchApi):
    most_requests = 100_000
    most_bytes = 256 * 10**6 - len(_OPENING + _CLOSING)
    has_labels = False
    _path = "/v1/messages/batches"
    _cursor = "after_id"

    def __init__(self, config: ModelConfig) -> None:
        endpoint, settings = endpoint_of(config), chosen_settings(config)
        key = api_key(config)
        is_token = not (endpoint.named_key or settings.get("api_key") or os.environ.get("ANTHROPIC_API_KEY"))
        headers = {
            "anthropic-version": _VERSION,
            **({"Authorization": key and f"Bearer {key}"} if is_token else {"x-api-key": key}),
            **(settings.get("default_headers") or {}),
        }
        super().__init__(endpoint, endpoint.url, {name: value for name, value in headers.items() if value})
        self._body = {
            "model": endpoint.model,
            "max_tokens": getattr(config, "max_tokens", None),
            **{name: value for name, value in settings.items() if name in _IN_BODY},
            **(settings.get("extra_body") or {}),
        }

    @property
    def most_output_tokens(self) -> int | None:
        most: int | None = self._body["max_tokens"]
        return most

    def line(self, custom_id: str, call: Call) -> bytes:
        params = {name: value for name, value in self._body.items() if name != "temperature" or name not in call.quirks}
        if system := "\n".join(system_texts(call.messages)):
            params["system"] = system
        if call.schema is not None and "response_format" not in call.quirks:
            closed = call.schema.model_json_schema() | {"additionalProperties": False}
            params["output_config"] = {"format": {"type": "json_schema", "schema": closed}} | params.get(
                "output_config", {}
            )
        return as_json({"custom_id": custom_id, "params": params | {"messages": _turns(call.messages)}})

    def create(
        self, lines: IO[bytes], input_file: str | None, labels: Mapping[str, str], confirm: Callable[[], None]
    ) -> RemoteBatch:
        size = lines.seek(0, os.SEEK_END) - 1  # The last line's end does not become a comma.

        def body() -> Iterator[bytes]:
            lines.seek(0)
            yield _OPENING
            while chunk := lines.read(min(2**16, size - lines.tell())):
                yield chunk.replace(b"\n", b",")
            confirm()
            yield _CLOSING

        headers = {"Content-Type": "application/json", "Content-Length": str(size + len(_OPENING + _CLOSING))}
        return self._batch("POST", self._path, headers=headers, content=body())

    def results(self, batch: RemoteBatch) -> Generator[tuple[str, Result | None], None, None]:
        for line in self._result_lines(batch):
            yield str(line.get("custom_id")), _result(line.get("result"))

    def _result_lines(self, batch: RemoteBatch) -> Iterator[dict[str, Any]]:
        """Behind a gateway `results_url` names another host, which is not sent the key. So the gateway comes first."""
        usual = f"{self._path}/{batch.id}/results"
        given = next(iter(batch.outputs), usual)
        given = given.removeprefix(self._url) if given.startswith(f"{self._url}/") else given
        try:
            yield from self._lines(given if given.startswith("/") else usual)
        except ProviderError as error:
            if not is_gone(error) or given.startswith("/"):
                raise
            try:
                yield from self._lines(given)
            except ProviderError as other:
                raise (error if other.status_code in (401, 403) else other) from None

    def bad_lines(self, error: ProviderError) -> Mapping[int, str]:
        found = _BAD_LINE.search(str(error)) if error.status_code == 400 else None
        return {int(found[1]): Result.of_error(error).text} if found else {}

    def _read(self, document: dict[str, Any]) -> RemoteBatch:
        counts = document["request_counts"]
        return RemoteBatch(
            id=document["id"],
            created_at=datetime.fromisoformat(document["created_at"]).timestamp(),
            state=document["processing_status"],
            has_ended=document["processing_status"] == "ended",
            was_cancelled=bool(document.get("cancel_initiated_at")),
            requests=sum(counts.values()),
            finished=sum(counts.values()) - counts["processing"],
            answered=counts["succeeded"],
            outputs=tuple(filter(None, [document.get("results_url")])),
        )


def _result(result: Any) -> Result | None:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if result["type"] in ("canceled", "expired"):
            return EXPIRED if result["type"] == "expired" else None
        if result["type"] == "errored":
            error = result["error"].get("error") or result["error"]
            return failed(_STATUSES.get(error["type"], 500), {"error": error})
        said = result["message"]
        text = "".join(block["text"] for block in said["content"] if block["type"] == "text")
        reason, tokens = said.get("stop_reason"), _tokens(said.get("usage"))
        try:
            raise_if_failed(said, reason, {}, tokens)
        except ProviderError as broken:
            return Result.of_error(broken)
        return Result(200, text, reason, tokens)
    return failed(502, result)


def _tokens(usage: dict[str, Any] | None) -> Tokens | None:
    if not usage:
        return None
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    fresh, output, read, written = (int(usage.get(name) or 0) for name in names)
    return Tokens(fresh + read + written, output, read, written)


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for said in messages:
        if said["role"] == "tool":
            outcome = {"type": "tool_result", "tool_use_id": said["tool_call_id"], "content": text_of(said)}
            turns.append({"role": "user", "content": [outcome]})  # The API joins a role's turns that follow each other.
        elif isinstance(said.get("content"), str) and not said.get("tool_calls") and said["role"] != "system":
            turns.append({"role": said["role"], "content": said["content"]})
        elif said["role"] != "system":
            blocks = [_block(part) for part in parts_of(said) if part.get("text") != ""]
            turns.append({"role": said["role"], "content": [*blocks, *map(_tool_use, said.get("tool_calls") or ())]})
    return turns


def _block(part: dict[str, Any]) -> dict[str, Any]:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    url = part["image_url"]["url"]
    if (found := DATA_URL_HEAD.match(url)) is None:
        return {"type": "image", "source": {"type": "url", "url": url}}
    return {"type": "image", "source": {"type": "base64", "media_type": found[1], "data": url[found.end() :]}}


def _tool_use(call: dict[str, Any]) -> dict[str, Any]:
    arguments = {}
    with suppress(ValueError, TypeError):
        arguments = dict(json.loads(call["function"]["arguments"]))
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}
