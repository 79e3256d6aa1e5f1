"""The scripted provider, with OpenAI's and Anthropic's batch APIs. The tests check it against both SDKs."""

import asyncio
import inspect
import json
import random
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

import ag2.config
from aiohttp import web
from openai import types

from tests.support.provider import RESET, Call, Error, Provider, Reply, _anthropic, _openai
from tests.support.servers import ROOT

ANTHROPIC_SDK = ROOT / ".venv" / "anthropic"
ANTHROPIC_KEY = "sk-ant-batch-test-key"

EXPIRE = object()
"""From the script: the provider never gets to this request."""
OMIT = object()
"""From the script: this request has no line in the results."""

_THEIRS = "file-of-a-stranger"
_ERROR_TYPES = {400: "invalid_request_error", 402: "billing_error", 403: "permission_error", 404: "not_found_error"}


@dataclass
class Batch:
    id: str
    requests: dict
    """The body of each, by its custom id."""
    input_file: str | None = None
    metadata: dict | None = None
    created_at: float = field(default_factory=time.time)
    state: str = "in_progress"
    errors: list = field(default_factory=list)
    results: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)

    @property
    def tokens(self):
        return sum(len(str(said["content"])) // 4 for body in self.requests.values() for said in body["messages"])


class BatchProvider(Provider):
    """A batch ends as soon as it is asked about, unless `holding` is set. Its requests go through `script`.

    `before` and `after` hold a function for a step, such as "create". It is called with the step's request before
    or after the step takes effect, may be async, and may return an `Error`, `RESET` or a response to reply with.
    """

    def __init__(self, *arguments, kind="openai", **options):
        self.kind = kind
        self.batches, self.files, self.batched = [], {}, []
        self.holding = False
        self.queue_limit = None
        self.stated_limit = None
        """Given in place of `queue_limit`, as if it counted far more tokens for the same text."""
        self.page_size = 100
        self.find_fault = lambda call: None
        """What is wrong with a request, if that gets its whole batch turned down."""
        self.edit = lambda described: described
        """Changes what it says of a batch."""
        self.lists_oldest_first = False
        self.before, self.after = {}, {}
        self.steps = defaultdict(int)
        """How often each has been asked for."""
        self.headers = []
        super().__init__(*arguments, **options)

    def config(self, model="test-model", **settings):
        if self.kind == "openai":
            return super().config(model, **settings)
        return ag2.config.AnthropicConfig(model, base_url=self.root, **settings)

    @property
    def paid(self):
        """The calls that batches have answered."""
        return [call for call in self.batched if call.status == 200]

    @property
    def accepted(self):
        return [batch for batch in self.batches if batch.state != "failed"]

    def work_on(self, batch, count=None):
        """Answer so many of its requests, or all."""
        for custom_id, body in list(batch.requests.items())[:count]:
            if custom_id not in batch.results:
                self.batched.append(call := Call(body, {}))
                reply = self.script(call)
                reply = Reply(reply) if isinstance(reply, str) else reply
                if isinstance(reply, Reply):
                    call.status, call.output_tokens = 200, len(reply.text or "") // 4 + 1
                    call.input_tokens = sum(len(str(said.get("content"))) for said in body["messages"]) // 4 + 3
                batch.results[custom_id] = call, reply

    def add_strangers_batch(self, count):
        body = {"model": "other", "messages": [{"role": "user", "content": "Hello."}]}
        requests = {f"theirs-{n}": body for n in range(count)}
        self.batches.append(Batch(f"msgbatch_{uuid4().hex}", requests, _THEIRS if self.kind == "openai" else None))
        return self.batches[-1]

    def _add_routes(self, router):
        super()._add_routes(router)
        for method, path, step, handler in (
            ("POST", "files", "upload", self._upload),
            ("GET", "files", "list_files", self._list_files),
            ("GET", "files/{id}/content", "download", self._file_content),
            ("DELETE", "files/{id}", "delete", self._delete_file),
            ("POST", "batches", "create", self._create_openai),
            ("POST", "messages/batches", "create", self._create_anthropic),
            ("GET", "messages/batches/{id}/results", "download", self._anthropic_results),
            *(("GET", f"{prefix}batches", "list", self._list) for prefix in ("", "messages/")),
            *(("GET", f"{prefix}batches/{{id}}", "get", self._get) for prefix in ("", "messages/")),
            *(("POST", f"{prefix}batches/{{id}}/cancel", "cancel", self._cancel) for prefix in ("", "messages/")),
        ):
            router.add_route(method, f"{self._path}/v1/{path}", self._step(step, handler))

    def _step(self, step, handler):
        async def hook(hooks, request):
            reply = hooks[step](request) if step in hooks else None
            reply = await reply if inspect.isawaitable(reply) else reply
            if reply is RESET:
                request.transport.abort()
                return web.Response()
            return (
                reply
                if isinstance(reply, web.Response)
                else reply and _refusal(reply.status, reply.message, reply.code)
            )

        async def handle(request):
            request[_BODY] = await (request.post() if step == "upload" else request.read())
            self.headers.append(request.headers.copy())
            self.steps[step] += 1
            if (response := await hook(self.before, request)) is not None:
                return response
            try:
                response = handler(request)
            except LookupError as missing:
                response = _refusal(404, f"No such object: {missing}")
            instead = await hook(self.after, request)
            return response if instead is None else instead

        return handle

    def _upload(self, request):
        form = request[_BODY]
        assert form["purpose"] == "batch"
        with form["file"].file as file:
            return web.json_response(self._file(self._store(form["file"].filename, "batch", file.read())))

    def _store(self, name, purpose, content):
        self.files[file_id := f"file-{uuid4().hex}"] = name, purpose, content
        return file_id

    def _file(self, file_id):
        name, purpose, content = self.files[file_id]
        facts = {"bytes": len(content), "created_at": int(time.time()), "filename": name, "purpose": purpose}
        return types.FileObject(id=file_id, object="file", status="processed", **facts).to_dict()

    def _list_files(self, request):
        listed = [
            file for file in map(self._file, self.files) if request.query.get("purpose") in (None, file["purpose"])
        ]
        return web.json_response({"object": "list", "data": listed, "has_more": False})

    def _file_content(self, request):
        return web.Response(body=self.files[request.match_info["id"]][2])

    def _delete_file(self, request):
        del self.files[request.match_info["id"]]
        return web.json_response(types.FileDeleted(id=request.match_info["id"], deleted=True, object="file").to_dict())

    def _create_openai(self, request):
        order = json.loads(request[_BODY])
        if order["input_file_id"] not in self.files:
            return _refusal(400, "The input file does not exist.")
        lines = [json.loads(line) for line in self.files[order["input_file_id"]][2].splitlines()]
        assert order["completion_window"] == "24h"
        assert all(len(key) <= 64 and len(value) <= 512 for key, value in (order.get("metadata") or {}).items())
        assert {(line["method"], line["url"]) for line in lines} == {("POST", order["endpoint"])}
        requests = {line["custom_id"]: line["body"] for line in lines}
        batch = Batch(
            f"batch_{uuid4().hex}", requests, order["input_file_id"], order.get("metadata"), state="validating"
        )
        queued = sum(other.tokens for other in self.batches if other.state in ("validating", "in_progress"))
        if len(requests) < len(lines) or len({body["model"] for body in requests.values()}) > 1:
            batch.errors = [{"code": "invalid_request", "message": "An id is used twice, or the models differ."}]
        elif self.queue_limit and queued + batch.tokens > self.queue_limit:
            limit = self.stated_limit or self.queue_limit
            message = f"Enqueued token limit reached for the model. Limit: {limit:,} enqueued tokens."
            batch.errors = [{"code": "token_limit_exceeded", "message": message}]
        else:
            batch.errors = [{"code": "invalid_request", "message": m, "line": n + 1} for n, m in self._faults(requests)]
        self.batches.append(batch)
        response = web.json_response(self._describe(batch))
        batch.state = "failed" if batch.errors else "in_progress"
        return response

    def _create_anthropic(self, request):
        lines = json.loads(request[_BODY])["requests"]
        requests = {line["custom_id"]: line["params"] for line in lines}
        if len(requests) < len(lines) or not all(re.fullmatch(r"[\w-]{1,64}", name, re.A) for name in requests):
            return _refusal(400, "A custom_id is used twice, or is not valid.")
        assert request.headers["anthropic-version"]
        for body in requests.values():
            assert body["max_tokens"]
            assert {said["role"] for said in body["messages"]} <= {"user", "assistant"}
        for number, fault in self._faults(requests):
            return _refusal(400, f"requests.{number}.params.messages: {fault}")
        self.batches.append(Batch(f"msgbatch_{uuid4().hex}", requests))
        return web.json_response(self._describe(self.batches[-1]))

    def _faults(self, requests):
        faults = (self.find_fault(Call(body, {})) for body in requests.values())
        return [(number, fault) for number, fault in enumerate(faults) if fault][:2]  # It need not name them all.

    def _find(self, request):
        return {batch.id: batch for batch in self.batches}[request.match_info["id"]]

    def _get(self, request):
        return web.json_response(self._describe(self._moved_on(self._find(request))))

    def _cancel(self, request):
        if (batch := self._find(request)).state not in ("in_progress", "cancelling"):
            return _refusal(409, "The batch has ended.")
        batch.state = "cancelling"
        return web.json_response(self._describe(batch))

    def _list(self, request):
        listed = [batch for batch in self.batches[::-1] if (batch.input_file is None) == ("/messages/" in request.path)]
        listed = listed[::-1] if self.lists_oldest_first else listed
        if after := request.query.get("after") or request.query.get("after_id"):
            listed = listed[[batch.id for batch in listed].index(after) + 1 :]
        page = listed[: min(int(request.query.get("limit", 20)), self.page_size)]
        ends = {"first_id": page[0].id, "last_id": page[-1].id} if page else {"first_id": None, "last_id": None}
        data = [self._describe(self._moved_on(batch)) for batch in page]
        return web.json_response({"object": "list", "data": data, "has_more": len(page) < len(listed), **ends})

    def _moved_on(self, batch):
        if batch.state == "in_progress" and not self.holding:
            self.work_on(batch)
            batch.state = "expired" if any(reply is EXPIRE for _, reply in batch.results.values()) else "completed"
        elif batch.state == "cancelling":
            batch.state = "cancelled"
        else:
            return batch
        lines = (
            [_openai_line(*outcome) for outcome in _outcomes(batch)] if batch.input_file not in (None, _THEIRS) else []
        )
        for name, is_good in (("output_file_id", True), ("error_file_id", False)):
            if chosen := [line for line in lines if ((line["response"] or {}).get("status_code") == 200) == is_good]:
                batch.outputs[name] = self._store(f"{batch.id}.jsonl", "batch_output", _json_lines(chosen))
        return batch

    def _anthropic_results(self, request):
        return web.Response(body=_json_lines(_anthropic_line(*outcome) for outcome in _outcomes(self._find(request))))

    def _describe(self, batch):
        return self.edit(self._as_the_sdk_has_it(batch))

    def _as_the_sdk_has_it(self, batch):
        has_ended = batch.state in ("completed", "expired", "cancelled")
        replies = [reply for *_, reply in _outcomes(batch)] if has_ended else [r for _, r in batch.results.values()]
        good, total = sum(isinstance(reply, Reply) for reply in replies), len(batch.requests)
        if batch.input_file is not None:
            return types.Batch(
                id=batch.id,
                object="batch",
                completion_window="24h",
                endpoint="/v1/chat/completions",
                created_at=int(batch.created_at),
                input_file_id=batch.input_file,
                status=batch.state,
                metadata=batch.metadata,
                errors={"object": "list", "data": batch.errors} if batch.state == "failed" else None,
                request_counts={"total": total, "completed": good, "failed": len(replies) - good},
                **batch.outputs,
            ).to_dict()
        counts = dict.fromkeys(("succeeded", "errored", "canceled", "expired"), 0)
        for reply in replies if has_ended else ():
            counts[_anthropic_type(reply)] += 1
        when = datetime.fromtimestamp(batch.created_at, UTC).isoformat().replace("+00:00", "Z")
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended"
            if has_ended
            else "canceling"
            if batch.state == "cancelling"
            else "in_progress",
            "request_counts": {"processing": 0 if has_ended else total, **counts},
            "created_at": when,
            "expires_at": when,
            "ended_at": when if has_ended else None,
            "cancel_initiated_at": when if batch.state.startswith("cancel") else None,
            "results_url": f"{self.url}/messages/batches/{batch.id}/results" if has_ended else None,
        }


class Gate:
    """For `before` or `after`: holds the first request of a step until it is opened."""

    def __init__(self, then=None):
        self.is_reached = self.is_open = False
        self._then = then

    async def __call__(self, request):
        if self.is_reached:
            return None
        self.is_reached = True
        while not self.is_open:
            await asyncio.sleep(0.01)
        return self._then


def once(*replies):
    """For `before` or `after`: these replies, and then the usual ones."""
    left = iter(replies)
    return lambda request: next(left, None)


_BODY = web.RequestKey("body", object)


def _outcomes(batch):
    """In no order. The reply is None for a request that was cancelled."""
    found = [(custom_id, *batch.results.get(custom_id, (None, None))) for custom_id in batch.requests]
    random.Random(0).shuffle(found)
    return [outcome for outcome in found if outcome[2] is not OMIT]


def _json_lines(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def _refusal(status, message, code=None):
    error = {"message": message, "type": _ERROR_TYPES.get(status, "api_error"), "code": code}
    return web.json_response({"type": "error", "error": error}, status=status)


def _openai_line(custom_id, call, reply):
    line = {"id": f"batch_req_{uuid4().hex}", "custom_id": custom_id, "response": None, "error": None}
    if isinstance(reply, Reply):
        body = {"id": "r1", "model": call.body["model"], **_openai(call, reply)}
        return line | {"response": {"status_code": 200, "request_id": "r1", "body": body}}
    if isinstance(reply, Error) and not reply.status:
        return line | {"error": {"code": reply.code, "message": reply.message}}
    if isinstance(reply, Error):
        body = {"error": {"message": reply.message, "type": "error", "code": reply.code}}
        return line | {"response": {"status_code": reply.status, "request_id": "r1", "body": body}}
    return line | {"error": {"code": "batch_expired" if reply is EXPIRE else "batch_cancelled", "message": "Not run."}}


def _anthropic_type(reply):
    return {Reply: "succeeded", Error: "errored"}.get(type(reply), "expired" if reply is EXPIRE else "canceled")


def _anthropic_line(custom_id, call, reply):
    result = {"type": _anthropic_type(reply)}
    if isinstance(reply, Reply):
        result["message"] = {"id": "r1", "model": call.body["model"], **_anthropic(call, reply)}
    elif isinstance(reply, Error):
        error = {"type": _ERROR_TYPES.get(reply.status, "api_error"), "message": reply.message}
        result["error"] = {"type": "error", "error": error}
    return {"custom_id": custom_id, "result": result}
