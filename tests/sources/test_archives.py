"""Logs and folders as people pack them."""

import gzip
import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import limits, load_suite, open_source
from tests.sources.files import (
    answers_by_id,
    grid,
    inspect_log,
    inspect_sample,
    jsonl,
    parquet,
    workbook,
    write,
)

ROWS = [{"id": "1", "input": "Q", "output": "x"}]
CLUTTER = {"run/.DS_Store": b"\0\0\0\1Bud1", "__MACOSX/run/._t.json": b"\0\5\x16\7", "run/._t.json": b"\0\5\x16\7"}
LOG = {"header.json": json.dumps(inspect_log()), "samples/1_epoch_1.json": json.dumps(inspect_sample(1, "x"))}
SPAN = {"name": "chat", "span_id": "1", "parent_id": None, "start_ns": 0, "end_ns": 1, "status": "OK", "events": []}
ATTRIBUTES = {"ag2.span.type": "llm", "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": "x"}])}
TRACE = json.dumps({"trace_id": "t", "task_id": "1", "spans": [SPAN | {"attributes": ATTRIBUTES}]})


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


PACKED = {
    "traces.zip": lambda: zipped({"run/t.json": TRACE, **CLUTTER}),
    "windows.zip": lambda: zipped({"run\\t.json": TRACE.encode("utf-8-sig")}),
    "traces.tar.gz": lambda: tarred({"./run/t.json": TRACE.encode(), **CLUTTER}),
    "t.json.gz": lambda: gzip.compress(TRACE.encode()),
    "utf-16.json": lambda: TRACE.encode("utf-16"),
    "log.eval.gz": lambda: gzip.compress(zipped(LOG)),
    "logs.zip": lambda: zipped({"run/log.eval": zipped(LOG), **CLUTTER}),
    "zipped again.eval": lambda: zipped({f"run/{name}": text for name, text in LOG.items()} | CLUTTER),
    "table.zip": lambda: zipped({"answers.txt": jsonl(ROWS)}),
    "table.xlsx.gz": lambda: gzip.compress(workbook(S=grid(ROWS))),
    "table.parquet.gz": lambda: gzip.compress(parquet(ROWS)),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_reads_like_what_it_holds_and_leaves_nothing_behind(tmp_path, monkeypatch, name):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    assert answers_by_id(open_source(write(tmp_path / name, PACKED[name]()))) == {"1": "x"}
    assert not list(temporary.iterdir())


def test_a_suite_may_be_zipped(tmp_path):
    assert [task.task_id for task in load_suite(write(tmp_path / "s.zip", zipped({"s.jsonl": jsonl(ROWS)})))] == ["1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"run/a.jsonl": jsonl(ROWS) + "{oops\n"}), r"a\.zip/run/a\.jsonl, line 2"),
        (zipped({"old/a.jsonl": "", "new/a.jsonl": ""}), "holds several folders"),
        (zipped(CLUTTER), "holds no data files"),
        (zipped({"a.jsonl": jsonl(ROWS)})[:-30], "not a readable zip archive"),
    ],
    ids=["a broken line", "two folders", "no data", "cut short"],
)
def test_a_fault_in_an_archive_is_named_by_its_place_there(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        open_source(write(tmp_path / "a.zip", content))


def test_unpacking_stays_in_its_folder_and_within_the_limit(tmp_path, monkeypatch):
    outside = write(tmp_path / "outside.jsonl", jsonl([ROWS[0] | {"id": "2"}]))
    packed = tarred({str(outside): jsonl(ROWS).encode(), "link.jsonl": outside})
    assert answers_by_id(open_source(write(tmp_path / "a.tgz", packed))) == {"1": "x"}
    assert answers_by_id(open_source(outside)) == {"2": "x"}
    monkeypatch.setattr(limits, "MAX_UNPACKED", 1000)
    for pack in (zipped, tarred):
        with pytest.raises(InputError, match="unpacks to more than"):
            open_source(write(tmp_path / "big", pack({"a.jsonl": b" " * 10**6})))
