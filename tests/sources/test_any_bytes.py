"""Whatever a file holds, a reader gives records or one of our own errors; and any text survives the trip."""

import gzip
import io
import json
import os
import zipfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from pairwise_workers.model import json_cursor
from pairwise_workers.model.answers import answers
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import load_suite, open_pair, open_source
from pairwise_workers.sources.formats import FORMATS
from pairwise_workers.sources.values import SPREADSHEET_ERROR
from tests.sources import files
from tests.sources.files import answers_by_id, chat, delimited, jsonl, load_all, model_call, span, write

seeded = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "40")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

ROWS = [{"id": n, "input": "q", "output": "a", "category": "c", "latency_ms": 5} for n in range(3)]
CALL = {"role": "assistant", "content": [{"type": "text", "text": "t"}], "tool_calls": [{"function": {"name": "f"}}]}
MESSAGES = [*chat("system", "s", "user", "q"), CALL, *chat("tool", "r", "assistant", "a")]
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.output_messages.0.message.content": "a",
    "llm.token_count.prompt": 1,
}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "f", "gen_ai.tool.call.result": "r"}
SPANS = [
    span("t", "1", model_call("q", "a") | {"ag2.eval.task_id": 1}),
    span("t", "2", TOOL, "1"),
    span("u", "3", OPENINFERENCE),
]
AG2_CALL = {"ag2.span.type": "llm", "gen_ai.output.messages": json.dumps(chat("assistant", "a"))}
DOCUMENTS = {
    "rows": ROWS,
    "chat": [{"id": 1, "messages": MESSAGES, "reference": ["r"], "tags": ["t"], "usage": {"input_tokens": 1}}],
    "turns": [{"question_id": 1, "turns": ["q", "r"], "choices": [{"turns": ["a", "b"]}]}],
    "two columns": {
        "data": [{"input": "q", "output_a": "a", "output_b": {"choices": [{"message": {"content": "b"}}]}}]
    },
    "suite": [{"task_id": 1, "inputs": {"input": "q"}, "reference_outputs": {"a": 1}, "tags": ["t"], "metadata": {}}],
    "spans": SPANS,
    "otlp": files.otlp(*SPANS),
    "ag2": {"trace_id": "t", "task_id": "1", "spans": [{"span_id": "1", "start_ns": 0, "attributes": AG2_CALL}]},
    "batch": [files.batch_line("1", "a"), files.batch_line("2", "b")],
    "inspect": files.inspect_log(
        files.inspect_sample(1, "a", messages=MESSAGES, target="t", choices=["x"], model_usage={})
    ),
    "promptfoo": files.promptfoo_output(*(files.promptfoo_result(0, column, "w", "a") for column in (0, 1))),
}


def inspect_archive():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(files.inspect_log()))
        archive.writestr(zipfile.ZipInfo("samples/1_epoch_1.json"), json.dumps(files.inspect_sample(1, "a")))
    return data.getvalue()


SOUND_FILES = {
    "json": lambda: json.dumps(ROWS, indent=1).encode(),
    "jsonl": lambda: jsonl(ROWS).encode(),
    "csv": lambda: delimited(ROWS).encode(),
    "tsv in UTF-16": lambda: delimited(ROWS, "\t").encode("utf-16"),
    "gzip": lambda: gzip.compress(jsonl(ROWS).encode(), mtime=0),
    "xlsx": lambda: files.workbook(S=files.grid(ROWS)),
    "parquet": lambda: files.parquet(ROWS),
    "eval": inspect_archive,
}
ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    1.5,
    float("nan"),
    float("inf"),
    "",
    "x",
    "[",
    "\ud800",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"x": 1},
]


def read_in_every_way(path, **options):
    with suppress(InputError):
        for loaded in load_all(open_source(path, **options)):
            assert loaded.task_id is None or isinstance(loaded.task_id, str)
            assert all(isinstance(answer, str) for answer in answers(loaded.trace))
            assert loaded.trace.tokens.total >= 0
    with suppress(InputError):
        assert all(len(source) for source in open_pair(path))
    with suppress(InputError):
        assert all(isinstance(task.task_id, str) for task in load_suite(path))


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@settings(seeded, max_examples=4 * seeded.max_examples)
@given(
    format=st.sampled_from([None, *(known.names[0] for known in FORMATS), "jsonl", "csv", "tsv", "xlsx"]),
    content=st.binary(max_size=60) | st.text('{}[]",:;\t\r\n 1idoutp\\', max_size=60).map(str.encode),
)
def test_any_bytes(tmp_path, format, content):
    read_in_every_way(write(tmp_path / "a.json", content), format=format)


@pytest.mark.parametrize("kind", SOUND_FILES)
def test_a_sound_file_damaged_anywhere(tmp_path, kind):
    sound = SOUND_FILES[kind]()
    assert len(open_source(write(tmp_path / "a.dat", sound)))

    @seeded
    @given(st.integers(0, 999), st.sampled_from([0, 1, 1, 5, 10**6]), st.binary(max_size=3), st.booleans())
    def damage(place, removed, inserted, skip):
        at = len(sound) * place // 1000
        read_in_every_way(
            write(tmp_path / "a.dat", sound[:at] + inserted + sound[at + removed :]), skip_bad_records=skip
        )

    damage()


@pytest.mark.parametrize("kind", DOCUMENTS)
@seeded
@given(changes=st.lists(st.tuples(st.integers(0, 500), st.sampled_from([..., *ODD_VALUES])), min_size=1, max_size=2))
def test_a_sound_document_with_any_value_anywhere(tmp_path, kind, changes):
    document = json.loads(json.dumps(DOCUMENTS[kind]))
    for number, value in changes:
        if found := list(places(document)):
            parent, key = found[number % len(found)]
            if value is ...:
                del parent[key]
            else:
                parent[key] = json.loads(json.dumps(value))
    read_in_every_way(write(tmp_path / "a.json", json.dumps(document)))


@pytest.mark.parametrize("form", [jsonl, json.dumps, lambda rows: json.dumps({"rows": rows}, indent=1)])
@seeded
@given(texts=st.lists(st.text(st.characters(exclude_categories=())), min_size=1, max_size=4), chunk=st.integers(1, 50))
def test_any_text_survives_json_wherever_the_buffer_ends(tmp_path, monkeypatch, form, texts, chunk):
    monkeypatch.setattr(json_cursor, "_CHUNK", chunk)
    rows = json.loads(json.dumps([{"id": 10**n, "output": text} for n, text in enumerate(texts)]))
    assert answers_by_id(open_source(write(tmp_path / "a.dat", form(rows)))) == {
        str(r["id"]): r["output"] for r in rows
    }


@pytest.mark.parametrize("separator", ",;\t")
@seeded
@given(
    texts=st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r") | st.sampled_from(',;\t"\n')).filter(
            lambda text: not SPREADSHEET_ERROR.fullmatch(text)
        ),
        min_size=1,
        max_size=4,
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_survives_a_delimited_file(tmp_path, separator, texts, encoding):
    rows = [{"id": str(n), "output": text} for n, text in enumerate(texts)]
    path = write(tmp_path / "a.dat", delimited(rows, separator, "\r\n").encode(encoding))
    assert answers_by_id(open_source(path)) == {row["id"]: row["output"] for row in rows}
