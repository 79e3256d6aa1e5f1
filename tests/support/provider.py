"""A scripted HTTP server that stands in for a model provider."""

import asyncio
import inspect
import json
import re
import threading
import time
from dataclasses import dataclass, field
from uuid import uuid4

from aiohttp import web

_ANSWER = re.compile(r"<(first|second)-answer[\w-]*?-(\w{12})>\n(.*?)\n</\1-answer[\w-]*?-\2>", re.S)


@dataclass
class Call:
    body: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)
    status: int | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    url: str = ""

    @property
    def prompt(self):
        content = next(message["content"] for message in self.body["messages"] if message["role"] == "user")
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    @property
    def answers(self):
        """The first and the second answer, as our judge's prompt shows them."""
        found = _ANSWER.findall(self.prompt)
        return tuple("\n".join(text for place, _, text in found if place == wanted) for wanted in ("first", "second"))


@dataclass
class Reply:
    text: str | None = ""
    finish_reason: str = "stop"
    headers: dict = field(default_factory=dict)
    message: dict = field(default_factory=dict)
    reports_usage: bool = True


@dataclass
class Error:
    status: int
    message: str = "Scripted error."
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A body of the test's own: bytes, JSON, or an iterator of bytes, which goes out with no stated length."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


RESET = object()
"""Drop the connection without a reply."""


def verdict(preferred, reasoning="It is better."):
    return json.dumps({"preferred": preferred, "reasoning": reasoning})


def prefers_longer(call):
    first, second = map(len, call.answers)
    return verdict("first" if first > second else "second" if second > first else "tie")


class Provider:
    """`script` takes a `Call`, may be async, and returns text, a `Reply`, an `Error`, a `Raw` or `RESET`."""

    def __init__(self, script=prefers_longer, *, delay=0.0, host="127.0.0.1", keep_bodies=True, tls=None):
        self.script = script
        self.delay = delay
        self.calls = []
        self.in_flight = self.most_in_flight = 0
        self._keep_bodies = keep_bodies
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        # Ports are used again, and a run that another test left may still be calling this one.
        self._path = f"/{uuid4().hex[:8]}"
        port = asyncio.run_coroutine_threadsafe(self._start(host, tls), self._loop).result()
        self.root = f"{'https' if tls else 'http'}://{host}:{port}{self._path}"
        self.url = f"{self.root}/v1"

    @property
    def answered(self):
        return [call for call in self.calls if call.status == 200]

    def config(self, model="test-model", **settings):
        from ag2.config import OpenAIConfig

        return OpenAIConfig(model, base_url=self.url, **settings)

    def judge(self, model="test-model", *, key="judge", criterion="Which answer is better?", **arguments):
        from pairwise_workers import pairwise_judge

        return pairwise_judge(self.config(model), criterion=criterion, key=key, **arguments)

    async def _start(self, host, tls):
        app = web.Application(client_max_size=2**28)
        self._add_routes(app.router)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, host, 0, backlog=2048, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    def _add_routes(self, router):
        router.add_post(f"{self._path}/v1/chat/completions", self._handle)
        router.add_post(f"{self._path}/v1/messages", self._handle)
        for route in ("/v1/responses", "/openai/{rest:.*}", "/model/{rest:.*}", "/v1beta/{rest:.*}", "/api/chat"):
            router.add_post(self._path + route, self._handle)

    async def _handle(self, request):
        call = Call(await request.json(), request.headers.copy(), url=str(request.url))
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.script(call)
            reply = await reply if inspect.isawaitable(reply) else reply
            if self.delay and not isinstance(reply, Error):
                await asyncio.sleep(self.delay)
            return self._respond(request, call, Reply(reply) if isinstance(reply, str) else reply)
        finally:
            self.in_flight -= 1
            if not self._keep_bodies:
                call.body = call.headers = {}

    def _respond(self, request, call, reply):
        if reply is RESET:
            request.transport.abort()
            return web.Response()
        if isinstance(reply, Raw):
            call.status = reply.status
            return _raw(reply)
        if isinstance(reply, Error):
            call.status = reply.status
            error = {"message": reply.message, "type": "error", "code": reply.code}
            return web.json_response({"error": error}, status=reply.status, headers=reply.headers)
        call.status = 200
        call.input_tokens = sum(len(str(message.get("content"))) for message in call.body["messages"]) // 4 + 3
        call.output_tokens = len(reply.text or "") // 4 + 1
        shape = _anthropic if request.path.endswith("/messages") else _openai
        return web.json_response({"id": "r1", "model": call.body["model"], **shape(call, reply)}, headers=reply.headers)

    def close(self):
        async def stop():
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await asyncio.sleep(0.01)
            await self._runner.cleanup()

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)


def _raw(reply):
    async def chunks():
        for chunk in reply.body:
            yield chunk

    body = json.dumps(reply.body).encode() if isinstance(reply.body, dict | list) else reply.body
    body = body if isinstance(body, bytes) else chunks()
    return web.Response(body=body, status=reply.status, headers={"Content-Type": "application/json", **reply.headers})


def _openai(call, reply):
    message = {"role": "assistant", "content": reply.text, **reply.message}
    return {
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {
            "prompt_tokens": call.input_tokens,
            "completion_tokens": call.output_tokens,
            "total_tokens": call.input_tokens + call.output_tokens,
        }
        if reply.reports_usage
        else None,
    }


def _anthropic(call, reply):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": reply.text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": call.input_tokens, "output_tokens": call.output_tokens},
    }
