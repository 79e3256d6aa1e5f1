import dataclasses
import enum
import sys

import pydantic
import pytest
from ag2.eval import Task, Trace
from ag2.events import (
    BinaryInput,
    BinaryType,
    DataInput,
    HumanMessage,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextInput,
    ToolCallEvent,
    ToolCallsEvent,
    ToolErrorEvent,
    ToolResultEvent,
    Usage,
    UsageEvent,
)
from ag2.exceptions import ToolNotFoundError
from hypothesis import given, settings, strategies as st

from pairwise_workers.model.codec import (
    DamagedDataError,
    EncodedPair,
    Pair,
    decode_pair,
    decode_trace,
    encode_pair,
    encode_trace,
)
from pairwise_workers.model.packing import pack, pack_small, unpack_small
from tests.support.samples import trace

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)

texts = st.text(st.characters(exclude_categories=()), max_size=20)  # Lone surrogates included.
hashables = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.integers(2**64, 2**200), st.floats(allow_nan=False), texts),
    *(st.binary(max_size=8), st.datetimes(), st.dates(), st.times(), st.timedeltas(), st.uuids()),
    st.decimals(allow_nan=False),
)
values = st.recursive(
    hashables,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.sets(hashables, max_size=3),
        st.dictionaries(texts | st.sampled_from(["__event__", "__dataclass__", "event"]), inner, max_size=3),
        st.dictionaries(hashables, inner, max_size=3),
    ),
    max_leaves=6,
)
errors = st.builds(lambda kind, text: kind(text), st.sampled_from([ValueError, KeyError, OSError, TimeoutError]), texts)
usages = st.builds(Usage, st.none() | st.integers(0, 10**6), st.none() | st.integers(0, 10**6))
calls = st.builds(ToolCallEvent, texts, id=texts, arguments=texts)
events = st.one_of(
    calls,
    st.builds(ModelRequest, st.lists(st.builds(TextInput, texts) | st.builds(DataInput, values), max_size=2)),
    st.builds(
        ModelResponse,
        st.none() | st.builds(ModelMessage, texts, metadata=st.dictionaries(texts, values, max_size=2)),
        usage=usages,
        tool_calls=st.builds(ToolCallsEvent, st.lists(calls, max_size=2)),
        model=st.none() | texts,
    ),
    st.builds(ToolResultEvent.from_call, calls, values),
    st.builds(ToolErrorEvent.from_call, calls, errors),
    st.builds(UsageEvent, usages),
    st.builds(HumanMessage, texts),
    st.builds(BinaryInput, st.binary(max_size=8), media_type=texts, kind=st.sampled_from(BinaryType)),
)


@quick
@given(st.lists(events, max_size=4), st.none() | errors, st.integers(0, 10**9))
def test_a_trace_survives_the_round_trip(events, exception, duration_ms):
    sent = Trace(events=events, exception=exception, duration_ms=duration_ms)
    got = decode_trace(encode_trace(sent))
    assert (got.events, got.tokens, got.duration_ms) == (sent.events, sent.tokens, duration_ms)
    assert [(e.created_at, e.model if hasattr(e, "model") else None) for e in got.events] == [
        (e.created_at, e.model if hasattr(e, "model") else None) for e in events
    ]
    assert (type(got.exception), str(got.exception)) == (type(exception), str(exception))


@quick
@given(st.dictionaries(texts, values, max_size=3))
def test_a_task_survives_the_round_trip(fields):
    task = Task(task_id="t", inputs=fields, reference_outputs=fields, tags=("a",), metadata=fields)
    assert decode_pair(encode_pair(Pair(index=3, task=task))[0]) == Pair(index=3, task=task)


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Point:
    x: int


class Model(pydantic.BaseModel):
    point: Point


class Odd(Exception):
    def __init__(self, *, code):
        self.code = code

    def __str__(self):
        return f"odd {self.code}"


@pytest.mark.parametrize(
    "error",
    [
        Odd(code=7),
        FileNotFoundError(2, "No such file", "x"),
        ToolNotFoundError("f"),
        ExceptionGroup("g", [KeyError(1)]),
    ],
)
def test_a_process_gets_its_own_classes_back(error):
    data = DataInput([Colour.RED, Point(1), Model(point=Point(2))])
    got = decode_trace(encode_trace(trace(None, events=[data], exception=error)))
    assert got.events == (data,)
    assert (type(got.exception), str(got.exception)) == (type(error), str(error))


def test_a_key_in_an_error_is_not_stored(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "a-very-secret-key")
    error = PermissionError("a-very-secret-key was refused")
    failed = trace(None, events=[ToolErrorEvent.from_call(ToolCallEvent("search"), error)], exception=error)
    assert b"very-secret" not in pack(unpack_small(encode_trace(failed)))
    assert str(decode_trace(encode_trace(failed)).exception) == "*** was refused"


def test_two_loads_of_one_file_have_the_same_content_though_their_ids_and_times_differ():
    def content(answer):
        loaded = trace(answer, events=[ToolCallEvent("search")])
        return encode_pair(Pair(index=0, task=Task(task_id="t", inputs={}), a=loaded))[1]

    assert content("same") == content("same") != content("other")


def test_decoding_imports_and_calls_nothing_that_a_payload_names(tmp_path, monkeypatch):
    (tmp_path / "named_by_payload.py").write_text("class Thing: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    name, marker = "named_by_payload:Thing", tmp_path / "marker"
    fields = {
        "object": ["object", name, "", {"x": 1}],
        "loaded": ["object", "logging:FileHandler", "", {"filename": str(marker)}],
        "enum": ["enum", name, 5],
        "ag2_style": {"__dataclass__": "named_by_payload.Thing", "data": {}},
    }
    event = ["event", name, "ag2.events:ModelResponse", fields]
    error = ["exception", "logging:FileHandler", "builtins:ValueError", ["list", str(marker)], {}, "text"]

    got = decode_trace(pack_small([1, [["tuple", event], error, 0], [{}]]))

    assert "named_by_payload" not in sys.modules and not marker.exists()
    assert isinstance(got.events[0], ModelResponse) and type(got.events[0]).__name__ == "Thing"
    assert (got.events[0].object.x, got.events[0].enum) == (1, 5)
    assert isinstance(got.exception, ValueError) and str(got.exception) == "text"


@quick
@given(
    st.binary(max_size=50)
    | st.recursive(st.sampled_from([1, "event", "object", "enum", None]), st.lists).map(pack_small)
)
def test_other_bytes_give_our_own_error(data):
    with pytest.raises(DamagedDataError):
        decode_pair(EncodedPair(0, "t", 0, data, [None, None]))
    with pytest.raises(DamagedDataError):
        decode_trace(data)
