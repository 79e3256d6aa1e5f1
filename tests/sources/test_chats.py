"""Chat messages and replies in each provider's shape."""

import json
import typing

import pytest
from ag2.events import ToolCallEvent, ToolErrorEvent, ToolResultEvent
from openai.types.responses import ResponseOutputItem

from pairwise_workers.model.answers import answers
from pairwise_workers.sources import open_source
from tests.sources.files import jsonl, load_all, write

ASKED = {"role": "user", "content": "Weather?"}
SUNNY = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Sunny."}]}
CALL = {"name": "look", "args": {"city": "Oslo"}}
LANGCHAIN = [
    ("HumanMessage", "human", {"content": "Weather?"}),
    ("AIMessage", "ai", {"content": [{"type": "tool_use", "id": "c", **CALL}], "tool_calls": [{"id": "c", **CALL}]}),
    ("ToolMessage", "tool", {"content": "20", "tool_call_id": "c", "id": "m3", "status": "success"}),
    ("AIMessageChunk", "AIMessageChunk", {"content": "Sunny.", "tool_calls": []}),
]


def gemini(call_key, result_key, role="user"):
    return [
        {"parts": [{"text": "Weather?"}]},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {call_key: CALL, "thoughtSignature": "x"}]},
        {"role": role, "parts": [{result_key: {"name": "look", "response": "20"}}]},
        {"role": "model", "parts": [{"text": "Sunny.", "function_call": None, "inline_data": None}]},
    ]


def anthropic(call_type, result_type):
    blocks = [
        {"type": "text", "text": "I will look."},
        {"type": call_type, "id": "c", "name": "look", "input": CALL["args"]},
        {"type": result_type, "tool_use_id": "c", "content": [{"type": "text", "text": "20"}]},
        {"type": "text", "text": "Sun", "citations": [{"url": "u"}]},
        {"type": "text", "text": "ny."},
    ]
    return [ASKED, {"role": "assistant", "content": blocks}]


CONVERSATIONS = {
    "gemini": gemini("functionCall", "functionResponse"),
    "gemini's sdk": gemini("function_call", "function_response", "function"),
    "anthropic's search": anthropic("server_tool_use", "web_search_tool_result"),
    "anthropic's mcp": anthropic("mcp_tool_use", "mcp_tool_result"),
    "bedrock": [
        {"role": "user", "content": [{"text": "Weather?"}, {"cachePoint": {}}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "look", "input": CALL["args"]}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "20"}]}}]},
        {"role": "assistant", "content": [{"reasoningContent": {}}, {"text": "Sunny."}]},
    ],
    "responses": [
        ASKED,
        {"type": "mcp_call", "id": "c", "name": "look", "arguments": CALL["args"], "output": "20"},
        SUNNY,
    ],
    "langchain's dumpd": [
        {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": fields}
        for name, _, fields in LANGCHAIN
    ],
    "langchain's dicts": [{"type": kind, "data": fields} for _, kind, fields in LANGCHAIN],
}


def read(tmp_path, rows):
    return load_all(open_source(write(tmp_path / "a.jsonl", jsonl(rows))))


def batch(*bodies):
    return [{"custom_id": str(n), "response": {"status_code": 200, "body": body}} for n, body in enumerate(bodies)]


@pytest.mark.parametrize("shape", CONVERSATIONS)
def test_a_tool_call_and_its_result_are_neither_an_answer_nor_a_question(tmp_path, shape):
    ((_, trace, task),) = read(tmp_path, [{"id": 1, "messages": CONVERSATIONS[shape]}])
    (call,), (result,) = trace.events_of(ToolCallEvent), trace.events_of(ToolResultEvent)
    assert (task.inputs, answers(trace)) == ({"input": "Weather?"}, ["Sunny."])
    assert (call.name, call.arguments) == ("look", '{"city": "Oslo"}')
    assert (result.parent_id, result.result.parts[0].content) == (call.id, "20")


def test_every_item_that_openais_sdk_lists_may_come_before_the_message(tmp_path):
    classes = typing.get_args(typing.get_args(ResponseOutputItem)[0])
    kinds = {typing.get_args(item.model_fields["type"].annotation)[0] for item in classes} - {"message"}
    assert {"file_search_call", "web_search_call"} < kinds
    bodies = [{"object": "response", "output": [{"type": kind, "id": "i"}, SUNNY]} for kind in sorted(kinds)]
    assert [answers(one.trace) for one in read(tmp_path, batch(*bodies))] == [["Sunny."]] * len(kinds)


def test_results_without_ids_go_to_their_calls_and_a_failed_one_is_an_error(tmp_path):
    calls = [{"functionCall": {"name": name}} for name in "xy"]
    results = [{"functionResponse": {"name": name, "response": name}} for name in "xy"]
    failure = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    blocks = [{"type": "web_search_tool_result", "tool_use_id": "s", "content": failure}, {"text": "Sorry."}]
    said = [{"role": "model", "parts": calls}, {"role": "user", "parts": results}, {"role": "model", "parts": blocks}]
    ((_, trace, _),) = read(tmp_path, [{"id": 1, "messages": [ASKED, *said]}])
    assert [(r.name, r.result.parts[0].content) for r in trace.events_of(ToolResultEvent)[:2]] == [
        ("x", "x"),
        ("y", "y"),
    ]
    assert [str(event.error) for event in trace.events_of(ToolErrorEvent)] == ["max_uses_exceeded"]


def test_cached_input_counts_once(tmp_path):
    usages = [
        {"input_tokens": 10, "cache_read_input_tokens": 8000, "cache_creation_input_tokens": 1000, "output_tokens": 5},
        {"input_tokens": 10, "input_tokens_cache_read": 9000, "output_tokens": 5, "total_tokens": 9015},
        {"input_tokens": 9010, "input_tokens_cache_read": 9000, "output_tokens": 5, "total_tokens": 9015},
        {"inputTokens": 10, "cacheReadInputTokens": 8000, "cacheWriteInputTokens": 1000, "outputTokens": 5},
        {"promptTokenCount": 9010, "cachedContentTokenCount": 9000, "candidatesTokenCount": 2, "thoughtsTokenCount": 3},
        {"prompt_tokens": 9010, "prompt_tokens_details": {"cached_tokens": 9000}, "completion_tokens": 5},
        {"input_tokens": 9010, "input_tokens_details": {"cached_tokens": 9000}, "output_tokens": 5},
        {"prompt_tokens": 9010, "cache_read_input_tokens": 9000, "completion_tokens": 5},
    ]
    rows = [{"id": n, "output": "x", "usage": usage} for n, usage in enumerate(usages)]
    rows.append({"id": "g", "output": {"candidates": [{"content": {"parts": ["x"]}}], "usageMetadata": usages[4]}})
    assert [(one.trace.tokens.input, one.trace.tokens.output) for one in read(tmp_path, rows)] == [(9010, 5)] * 9


def test_a_reply_that_ended_before_its_answer_is_a_variant_error(tmp_path):
    cut = {"object": "response", "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    bodies = [
        cut | {"output": [{"type": "reasoning", "summary": []}]},
        cut | {"output": [{"type": "web_search_call", "id": "w"}]},
        {"choices": [{"message": {"role": "assistant", "content": None}, "finish_reason": "content_filter"}]},
        {"choices": [{"message": {"role": "assistant", "content": ""}, "finish_reason": "length"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}], "stop_reason": "max_tokens"},
        {"candidates": [{"finishReason": "SAFETY"}]},
        cut | {"output": [SUNNY]},
    ]
    reasons = ["max_output_tokens", "max_output_tokens", "content_filter", "length", "max_tokens", "SAFETY"]
    expected = [*(([], f"the reply ended with no answer ({reason})") for reason in reasons), (["Sunny."], "None")]
    for rows in (batch(*bodies), [{"id": n, "output": body} for n, body in enumerate(bodies)]):
        assert [(answers(one.trace), str(one.trace.exception)) for one in read(tmp_path, rows)] == expected


def test_structured_output_is_not_taken_for_messages(tmp_path):
    outputs = [[{"type": "image", "url": "x"}], [{"type": "phone_call", "id": 7}], {"type": "user", "data": {"n": 1}}]
    loaded = read(tmp_path, [{"id": n, "output": output} for n, output in enumerate(outputs)])
    assert [json.loads(*answers(one.trace)) for one in loaded] == outputs
