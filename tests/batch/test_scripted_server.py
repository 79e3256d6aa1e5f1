"""The scripted batch server, driven by the official SDKs, which check every reply against their types."""

import json

import openai
import pytest
from openai.types.chat import ChatCompletion

from tests.support.batch_provider import EXPIRE
from tests.support.provider import Error

REPLIES = {"fine": "Hello.", "bad": Error(400, "No."), "late": EXPIRE}


def body(text):
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}


def test_openais_sdk_can_use_it(provider):
    provider.script, provider.page_size = lambda call: REPLIES[call.prompt], 1
    lines = [
        {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body(name)} for name in REPLIES
    ]
    with openai.OpenAI(base_url=provider.url, api_key="k", _strict_response_validation=True) as client:
        file = client.files.create(file=("in.jsonl", "\n".join(map(json.dumps, lines)).encode()), purpose="batch")
        order = {"input_file_id": file.id, "endpoint": "/v1/chat/completions", "completion_window": "24h"}
        first = client.batches.create(**order, metadata={"run": "one"})
        assert first.status == "validating"
        ended = client.batches.retrieve(first.id)
        assert (ended.status, ended.request_counts.completed, ended.request_counts.failed) == ("expired", 1, 2)
        reply = client.files.content(ended.output_file_id).json()["response"]["body"]
        assert ChatCompletion.model_validate(reply).choices[0].message.content == "Hello."
        errors = {
            line["custom_id"]: line for line in map(json.loads, client.files.content(ended.error_file_id).iter_lines())
        }
        assert (errors["bad"]["response"]["status_code"], errors["late"]["error"]["code"]) == (400, "batch_expired")

        assert client.batches.cancel(client.batches.create(**order).id).status == "cancelling"
        provider.queue_limit = 1
        assert client.batches.retrieve(client.batches.create(**order).id).errors.data[0].code == "token_limit_exceeded"
        listed = [(batch.status, batch.metadata) for batch in client.batches.list()]
        assert listed == [("failed", None), ("cancelled", None), ("expired", {"run": "one"})]
        assert [found.filename for found in client.files.list(purpose="batch")] == ["in.jsonl"]
        assert client.files.delete(file.id).deleted
        with pytest.raises(openai.NotFoundError):
            client.files.delete(file.id)


def test_anthropics_sdk_can_use_it(provider, anthropic_config):
    import anthropic

    provider.script, provider.page_size = lambda call: REPLIES[call.prompt], 1
    requests = [{"custom_id": name, "params": body(name)} for name in REPLIES]
    with anthropic.Anthropic(base_url=provider.root, api_key="k", _strict_response_validation=True) as client:
        batches = client.messages.batches
        first = batches.create(requests=requests)
        assert (first.processing_status, first.request_counts.processing) == ("in_progress", 3)
        results = {line.custom_id: line.result for line in batches.results(first.id)}
        assert results["fine"].message.content[0].text == "Hello."
        assert (results["bad"].error.error.type, results["late"].type) == ("invalid_request_error", "expired")

        assert batches.cancel(batches.create(requests=requests).id).processing_status == "canceling"
        assert [batch.request_counts.canceled for batch in batches.list()] == [3, 0]
        with pytest.raises(anthropic.BadRequestError):
            batches.create(requests=[{"custom_id": "a b", "params": body("fine")}])
