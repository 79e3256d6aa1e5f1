"""OpenAI's batch API, which other servers copy: a file of requests goes in, and files of results come out."""

import re
from collections.abc import Callable, Collection, Generator, Mapping
from typing import IO, Any, cast

from ag2.config import OpenAIConfig
from pydantic import BaseModel

from ..chat import without_system
from ..configs import without_cache_writes
from ..faults import ProviderError, Remedy
from ..openai_chat import OpenAIRequest, read_completion
from .api import EXPIRED, BatchApi, RemoteBatch, as_json, failed, is_gone, understood
from .meter import Call, Result

_ENDPOINT = "/v1/chat/completions"
_ROUTE = re.compile(r"(/deployments/[^/]+)?/chat/completions(?=$|\?)")  # Azure names the model in it.
_IN_EVERY_LINE = ("method", "url", "custom_id", "model", "body.model")
_ENDED = ("failed", "completed", "expired", "cancelled")


class OpenAIBatches(BatchApi):
    most_requests = 50_000
    most_bytes = 200 * 10**6
    has_labels = True
    _path = "/batches"
    _cursor = "after"

    def __init__(self, config: OpenAIConfig) -> None:
        self._config = config
        self._requests: dict[tuple[type[BaseModel] | None, bool], OpenAIRequest] = {}
        request = self._request(None)
        super().__init__(request.endpoint, _ROUTE.sub("", request.url), request.headers)

    @property
    def account(self) -> object:
        return super().account, self.endpoint.model  # A file may name only one model.

    @property
    def most_output_tokens(self) -> int | None:
        body = self._request(None).body
        most: int | None = body.get("max_completion_tokens") or body.get("max_tokens")
        return most

    def _request(self, schema: type[BaseModel] | None, exactly: bool = True) -> OpenAIRequest:
        if (schema, exactly) not in self._requests:
            config = self._config if exactly else cast(OpenAIConfig, without_cache_writes(self._config))
            self._requests[schema, exactly] = OpenAIRequest(config, schema)
        return self._requests[schema, exactly]

    def line(self, custom_id: str, call: Call) -> bytes:
        head = as_json({"custom_id": custom_id, "method": "POST", "url": _ENDPOINT})[:-1]
        opening = self._request(call.schema, call.exactly).opening(call.quirks).encode(errors="replace")
        messages = without_system(call.messages) if "system" in call.quirks else call.messages
        return b'%b,"body":%b,"messages":%b}}' % (head, opening, as_json(messages))

    def upload(self, name: str, lines: IO[bytes]) -> str:
        file = f"{name}.jsonl", lines, "application/octet-stream"
        with understood():
            return str(self._json("POST", "/files", data={"purpose": "batch"}, files={"file": file})["id"])

    def create(
        self, lines: IO[bytes], input_file: str | None, labels: Mapping[str, str], confirm: Callable[[], None]
    ) -> RemoteBatch:
        order = {"input_file_id": input_file, "endpoint": _ENDPOINT, "completion_window": "24h", "metadata": labels}
        return self._batch("POST", self._path, json=order)

    def results(self, batch: RemoteBatch) -> Generator[tuple[str, Result | None], None, None]:
        for file_id in batch.outputs:
            for line in self._lines(f"/files/{file_id}/content"):
                yield str(line.get("custom_id")), _result(line)

    def request_ids(self, batch: RemoteBatch) -> Generator[str, None, None]:
        for line in self._lines(f"/files/{batch.input_file}/content"):
            yield str(line.get("custom_id"))

    def output_files(self, batch: RemoteBatch) -> tuple[str, ...]:
        return batch.outputs

    def remove_file(self, file_id: str) -> None:
        try:
            with self._open("DELETE", f"/files/{file_id}"):
                return
        except ProviderError as error:
            if not is_gone(error):
                raise

    def remove_uploads(self, prefix: str, keep: Collection[str | None] = ()) -> None:
        with understood():
            files = self._json("GET", "/files", query={"purpose": "batch"})["data"]  # The newest 10,000.
            found = [file["id"] for file in files if str(file.get("filename")).startswith(prefix)]
        for file_id in found:
            if file_id not in keep:
                self.remove_file(file_id)

    def _read(self, document: dict[str, Any]) -> RemoteBatch:
        counts, state = document.get("request_counts") or {}, str(document["status"])
        state = state.lower().replace("cancele", "cancelle").replace("canceli", "cancelli")
        is_turned_down = state == "failed" and not (counts.get("completed") and document.get("output_file_id"))
        errors = (document.get("errors") or {}).get("data") or [{"message": "no reason", "code": "server_error"}]
        return RemoteBatch(
            id=document["id"],
            created_at=float(document["created_at"]),
            state=state,
            has_ended=state in _ENDED,
            was_cancelled=state in ("cancelling", "cancelled"),
            requests=counts.get("total") or 0,
            finished=(counts.get("completed") or 0) + (counts.get("failed") or 0),
            answered=counts.get("completed") or 0,
            labels=document.get("metadata") or {},
            input_file=document.get("input_file_id"),
            outputs=tuple(filter(None, (document.get("output_file_id"), document.get("error_file_id")))),
            refusal=failed(400, {"error": errors[0]}).text if is_turned_down else None,
            bad_lines={
                error["line"] - 1: failed(400, {"error": error}).text
                for error in errors
                if isinstance(error.get("line"), int) and error.get("param") not in _IN_EVERY_LINE
            },
        )


def _result(line: dict[str, Any]) -> Result | None:
    response, error = line.get("response"), line.get("error")
    code = error.get("code") if isinstance(error, dict) else None
    if code in ("batch_cancelled", "batch_expired"):
        return EXPIRED if code == "batch_expired" else None
    if error or not isinstance(response, dict) or not isinstance(status := response.get("status_code"), int):
        lasting = failed(400, line)  # With no status, only its words tell that the model or the account is wrong.
        return lasting if error and lasting.fault and lasting.fault.remedy is Remedy.END_RUN else failed(200, line)
    try:
        return Result.of_reply(read_completion(status, {}, response.get("body")).value)
    except ProviderError as refusal:
        return Result.of_error(refusal)
