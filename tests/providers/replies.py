"""Replies as providers send them, and what a judge makes of them."""

import json

from ag2.eval import Task

from pairwise_workers.llm.interruptions import Refused
from pairwise_workers.model.outcome import CaseFailed
from tests.support.provider import Raw, verdict
from tests.support.samples import trace

AT_ONCE = {"Retry-After": "0"}
TIE = verdict("tie")


def error(status, message, headers=AT_ONCE, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers)


def completion(text=TIE, finish_reason="stop", *, said=(), choice=(), usage=(), **fields):
    message = {"role": "assistant", "content": text, **dict(said)}
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason, **dict(choice)}]
    usage = {"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": 320, **dict(usage)}
    return Raw(200, {"id": "r", "model": "m", "choices": choices, "usage": usage, **fields}, AT_ONCE)


def response(text=TIE, written=0, read=0, **fields):
    """Of OpenAI's Responses API."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    usage = {"input_tokens": 300, "output_tokens": 20, "total_tokens": 320}
    usage |= {"input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
    body = {"id": "r", "model": "m", "status": "completed", "output": output, "usage": usage, **fields}
    return Raw(200, body, AT_ONCE)


def stream(*events):
    def sent(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    return Raw(200, map(sent, events), AT_ONCE | {"Content-Type": "text/event-stream"})


def first_then(reply, later=TIE):
    replies = iter([reply])
    return lambda call: next(replies, later)


async def outcome_of(judge, answer="short"):
    """As "verdict: tie", "run: <cause>", or a failure's kind and message."""
    task = Task(task_id="t", inputs={"input": "The question"})
    try:
        outcome = await judge.compare(task=task, trace_a=trace(answer), trace_b=trace("other"), reference_outputs=None)
    except Refused as refusal:
        return f"run: {refusal}"
    except CaseFailed as failure:
        return f"{failure.kind}: {failure}"
    return f"verdict: {outcome.detail['order1']}"
