"""Inputs that are too large for memory. The buffers are made tiny, so that small files take the same paths."""

import asyncio
import gzip
import io
import os
import subprocess
import sys
import threading
import tracemalloc

import pytest
from ag2.events import ModelMessage, ModelRequest, ModelResponse, TextInput
from rich.console import Console

from pairwise_workers.cli.progress import ProgressDisplay
from pairwise_workers.model import disk_list, disk_sort, scratch
from pairwise_workers.model.answers import final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.progress import listener
from pairwise_workers.sources import open_pair, open_source
from pairwise_workers.submission.loading import list_pairs, pairs_from_sources
from tests.sources.files import answers_by_id, jsonl, load_all, model_call, span, write


@pytest.fixture
def tiny_buffers(monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY", 500)
    monkeypatch.setattr(disk_list, "BATCH", 16)
    monkeypatch.setattr(disk_sort, "SORTED_AT_ONCE", 200)


def pair_up(paths, see):
    async def load():
        a, b = open_pair(*paths)
        pairing = await list_pairs(a, b)
        async for pair in pairs_from_sources(a, b, pairing, {}):
            see(pair)
        return pairing

    return asyncio.run(load())


def sides(folder, count, task_a, task_b=None):
    a = ({**task_a(n), "output": f"a{n}"} for n in range(count))
    b = ({**(task_b or task_a)(n), "output": f"b{n}"} for n in reversed(range(count)))
    return write(folder / "a.jsonl", jsonl(a)), write(folder / "b.jsonl", jsonl(b))


def with_id(n):
    return {"id": f"\ud800{n}", "input": f"q{n}"}


def without_id(n):
    return {"input": f"q{n}"}


@pytest.mark.parametrize(
    "tasks",
    [
        (with_id,),
        (without_id,),
        (with_id, without_id),
        (lambda n: {"id": str(n)}, lambda n: {"id": f"{n}.0"}),
        (lambda n: {"input": "Summarise", "passage": f"p{n}"},),
        (lambda n: {"input": "Hello", "system_prompt": f"s{n}"},),
    ],
    ids=["ids", "questions", "borrowed ids", "spellings", "context", "instructions"],
)
def test_records_find_their_partners_on_disk(tmp_path, tiny_buffers, tasks):
    answers = []
    pair_up(sides(tmp_path, 400, *tasks), lambda pair: answers.append((final_answer(pair.a), final_answer(pair.b))))
    assert answers == [(f"a{n}", f"b{n}") for n in range(400)]


def test_unmatched_and_repeated_ids_keep_the_order_of_their_file(tmp_path, tiny_buffers):
    answers = []
    paths = sides(tmp_path, 300, lambda n: {"id": n % 280}, lambda n: {"id": n % 290 + 12})
    pairing = pair_up(paths, lambda pair: answers.append(final_answer(pair.b)))
    # B's file runs backwards. Ids 12 to 19 are twice on both sides, and meet in order; 20 and 21 meet B's last.
    assert answers == [f"b{n}" for n in (*range(290, 298), *range(8, 268), *range(8))]
    assert pairing.unmatched.a == [str(n) for n in range(12)]
    assert pairing.unmatched.b == [str(n) for n in range(301, 279, -1)]
    assert pairing.repeated.a == [str(n) for n in range(20)]
    assert pairing.repeated.b == [str(n) for n in range(21, 11, -1)]


def test_spans_far_apart_are_one_trace_that_loads_by_its_name(tmp_path, tiny_buffers):
    roots = [span(f"{300 - n:032x}", "1" * 16, {"ag2.eval.task_id": str(n)}) for n in range(150)]
    calls = [span(f"{300 - n:032x}", "2" * 16, model_call("q", f"a{n}"), parent="1" * 16) for n in range(150)]
    source = open_source(write(tmp_path / "spans.jsonl", jsonl(roots + calls[::-1])))
    assert list(answers_by_id(source).items()) == [(str(n), f"a{n}") for n in range(150)]


def test_an_open_pair_of_files_holds_no_object_for_each_record(tmp_path, tiny_buffers, monkeypatch):
    monkeypatch.setattr(scratch, "_WRITE_SIZE", 500)

    def held(count):
        paths, sizes = sides(tmp_path, count, with_id), []
        tracemalloc.start()
        try:
            pair_up(paths, lambda pair: pair.index == count - 1 and sizes.append(tracemalloc.get_traced_memory()[0]))
        finally:
            tracemalloc.stop()
        return sizes[0]

    few = held(300)
    assert held(1300) - few < 1000 * 200


def test_small_sources_keep_no_file_open(tmp_path):
    paths = sides(tmp_path, 20, with_id)
    before = len(os.listdir("/dev/fd"))
    opened = [open_pair(*paths) for _ in range(20)]
    assert len(os.listdir("/dev/fd")) < before + len(opened)


def test_a_temporary_folder_that_takes_no_file_is_named(tmp_path, tiny_buffers, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"does not fit in .*gone.*Set TMPDIR"):
        open_pair(*sides(tmp_path, 50, with_id))


def test_events_are_those_that_ag2_would_make_and_share_nothing(tmp_path):
    first, second = (loaded.trace.events for loaded in load_all(open_source(sides(tmp_path, 2, with_id)[0])))
    expected = ModelRequest([TextInput("q0")]), ModelResponse(ModelMessage("a0", metadata={}))
    assert first == expected
    assert [list(vars(event)) for event in first] == [list(vars(event)) for event in expected]
    first[0].parts[0].metadata["seen"] = True
    first[1].tool_calls.calls.append("call")
    assert (second[0].parts[0].metadata, second[1].tool_calls.calls) == ({}, [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reading_reports_the_bytes_of_a_folder_as_one_step(tmp_path, pack):
    rows = [{"id": n, "output": os.urandom(5000).hex()} for n in range(120)]
    size = sum(write(tmp_path / f"{n}.jsonl", pack(jsonl(rows[n::2]).encode())).stat().st_size for n in range(2))
    told = []
    token = listener.set(lambda what, done, total: what == f"Reading {tmp_path}" and told.append(done / total))
    try:
        open_source(tmp_path)
    finally:
        listener.reset(token)
    assert size > 2**19
    assert {int(share * 4) for share in told} == {0, 1, 2, 3, 4}
    assert told.index(1) == len(told) - 1


def test_a_long_step_gets_a_bar_and_a_short_one_none():
    drawn = threading.Event()

    class Terminal(io.StringIO):
        def write(self, text):
            if "Uploading: 1,000/4,000 pairs" in text:
                drawn.set()
            return super().write(text)

    terminal = Terminal()
    display = ProgressDisplay(Console(file=terminal, force_terminal=True, width=80, _environ={"TERM": "xterm"}))
    try:
        display.on_step("Loading", 1, 2)
        display.on_step("Loading", 2, 2)
        display.on_step("Uploading", 1000, 4000)
        assert drawn.wait(30)
    finally:
        display.stop()
    assert "Loading" not in terminal.getvalue()


def test_the_result_goes_to_stdout_after_a_bar():
    script = """
import sys, time
from pairwise_workers.cli.progress import showing_progress
from pairwise_workers.model.settings import Settings

with showing_progress(Settings()) as display:
    before = sys.stdout
    display.on_step("Saving", 1, 2)
    while sys.stdout is before:  # A bar takes over stdout while it shows.
        time.sleep(0.01)
print("result")
""".strip()
    terminal = {**os.environ, "FORCE_COLOR": "1", "TERM": "xterm"}
    done = subprocess.run([sys.executable, "-c", script], env=terminal, capture_output=True, text=True, timeout=60)
    assert done.stdout == "result\n"
