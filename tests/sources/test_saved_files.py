"""Files as people save them read like clean ones, or the message names the cause."""

import codecs
import gzip
import io
import json
import os

import openpyxl
import pytest

from pairwise_workers.model.errors import InputError, MissingFileError
from pairwise_workers.sources import ReadOptions, limits, open_source
from pairwise_workers.sources.tables import read_rows
from pairwise_workers.sources.text import read_text
from tests.sources.files import answers_by_id, delimited, grid, jsonl, load_all, parquet, workbook, write

ROWS = [
    {"task_id": "007", "input": "Café; or tea, then?", "output": 'She said "no"\nand left – 5 €'},
    {"task_id": "0", "input": "Sodium?", "output": "NA"},
    {"task_id": "q3", "input": "Nothing?", "output": "null"},
]
CSV = delimited(ROWS)
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)

SAVED = {
    "json lines": lambda: LINES,
    "json lines with a mark, CRLF and blank lines": lambda: "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "json lines in UTF-16": lambda: LINES.encode("utf-16"),
    "json lines in Windows-1252": lambda: LINES.encode("cp1252"),
    "json lines, gzipped": lambda: gzip.compress(LINES.encode()),
    "json list": lambda: json.dumps(ROWS),
    "json list, indented": lambda: json.dumps(ROWS, indent=2),
    "json list in an object": lambda: json.dumps({"model": "m", "data": ROWS, "count": 3}, indent=1),
    "json objects, indented": lambda: "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "csv": lambda: CSV,
    "csv with a mark": lambda: CSV.encode("utf-8-sig"),
    "csv with CRLF, also in cells": lambda: CSV.replace("\n", "\r\n"),
    "csv with CR": lambda: CSV.replace("\n", "\r"),
    "csv with doubled CR": lambda: delimited(ROWS, end="\r\r\n"),
    "csv in Windows-1252": lambda: CSV.encode("cp1252"),
    "csv in big-endian UTF-16": lambda: codecs.BOM_UTF16_BE + CSV.encode("utf-16-be"),
    "csv in UTF-16 without a mark": lambda: CSV.encode("utf-16-le"),
    "csv with semicolons": lambda: delimited(ROWS, ";"),
    "csv with a separator line": lambda: "sep=;\n" + delimited(ROWS, ";"),
    "csv with a title": lambda: "Results, March\nModel,gpt-4\n\n" + CSV,
    "csv with empty rows": lambda: "\n" + CSV.replace("\n0,", "\n,,\n\n0,") + ",,\n",
    "csv with other spellings": lambda: CSV.replace("task_id,input,output", " Task ID ,INPUT,Model Output"),
    "csv joined from two files": lambda: delimited(ROWS[:1]) + "\ufeff" + delimited(ROWS[1:]),
    "tsv in UTF-16": lambda: delimited(ROWS, "\t").encode("utf-16"),
    "xlsx": lambda: workbook(Answers=grid(ROWS)),
    "xlsx with a title and a sheet of notes": lambda: workbook(Notes=[["Hi"]], Data=[["Title"], [], *grid(ROWS)]),
    "parquet": lambda: parquet(ROWS),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_records_whatever_the_file_is_called(tmp_path, form):
    source = open_source(write(tmp_path / "answers.dat", SAVED[form]()))
    assert answers_by_id(source) == {row["task_id"]: row["output"] for row in ROWS}
    assert [loaded.task.inputs["input"] for loaded in load_all(source)] == [row["input"] for row in ROWS]


def test_a_folder_and_a_glob_read_all_their_files(tmp_path):
    write(tmp_path / "run" / "1.jsonl", jsonl(ROWS[:2]))
    write(tmp_path / "run" / "2.csv", delimited(ROWS[2:]))
    write(tmp_path / "run" / "README.md", "not data")
    for path in (tmp_path / "run", f"{tmp_path}/run/[12].*"):
        source = open_source(path)
        assert (list(answers_by_id(source)), source.name, source.format) == (["007", "0", "q3"], "run", "jsonl + csv")


@pytest.mark.parametrize(
    ("ids", "read"),
    [
        (["1.0", "2.0", "10.0"], ["1", "2", "10"]),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"]),
        (["1", "1.0"], ["1", "1.0"]),
        ([" 7 ", "007"], ["7", "007"]),
    ],
)
def test_a_spreadsheets_point_zero_is_dropped_only_where_that_is_safe(tmp_path, ids, read):
    path = write(tmp_path / "a.csv", delimited([{"id": task_id, "output": "x"} for task_id in ids]))
    assert list(answers_by_id(open_source(path))) == read


def test_a_workbook_gives_ids_as_it_shows_them(tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=[["id", "output"], [7, 42], [8.0, "x"]])))
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert answers_by_id(open_source(tmp_path / "a.xlsx")) == {"007": "42", "8": "x"}


def test_a_very_long_cell_is_read_whole(tmp_path):
    answer = "long line\n" * 100_000
    path = write(tmp_path / "a.csv", delimited([{"id": 1, "output": answer}, {"id": 2, "output": "x"}]))
    assert answers_by_id(open_source(path)) == {"1": answer, "2": "x"}


def test_tsv_without_quoting_keeps_its_quotes(tmp_path):
    path = write(tmp_path / "a.tsv", 'id\toutput\n1\t"Hello" she said\n2\t"open\n3\tx\n')
    assert answers_by_id(open_source(path)) == {"1": '"Hello" she said', "2": '"open', "3": "x"}


def test_guesses_are_noted(tmp_path):
    source = open_source(write(tmp_path / "a.csv", "id,output\n1,café\n2,\n".encode("cp1252")))
    assert ["Windows-1252" in source.notes[0], "1 answers of 'a' are empty" in source.notes[1]] == [True, True]


def test_another_legacy_encoding_is_refused_until_it_is_named(tmp_path):
    answer = "Столица Франции — город Париж, на реке Сене"
    path = write(tmp_path / "a.csv", delimited([{"id": 1, "output": answer}]).encode("cp1251"))
    with pytest.raises(InputError, match="--encoding"):
        open_source(path)
    assert answers_by_id(open_source(path, encoding="cp1251")) == {"1": answer}


GOOD = '{"id": 1, "output": "é"}\n'
SKIPPABLE = {
    "cut short": (GOOD + '{"id": 2, "out\n', "line 2: not valid JSON"),
    "broken first line": ('{"id": 2, "out\n' + GOOD, "line 1: not valid JSON"),
    "no object": (GOOD + "[1]\n", "line 2: the record is not a JSON object"),
    "no id": (GOOD + '{"output": "x"}\n', "line 2: the id"),
    "null answer": (GOOD + '{"id": 2, "output": null}\n', "line 2: the answer"),
    "NaN answer": (GOOD + '{"id": 2, "output": NaN}\n', "line 2: the answer"),
    "a stray byte in UTF-8": (GOOD.encode() + b'{"id": 2, "output": "\xff"}\n', "line 2: it has bytes"),
    "deep": (GOOD + '{"id": 2, "output": ' + "[" * 300 + "]" * 300 + "}\n", "line 2: the record is nested"),
    "very deep": (GOOD + '{"id": 2, "output": ' + "[" * 100_000 + "\n", "line 2: the record is nested"),
    "too many cells": ('id,output\n1,"é"\n\n2,a,b\n', "line 4: the row has 3 cells"),
    "too few cells": ("id,input,output\n1,q,é\n2,q\n", "line 3: the answer"),
    "rounded id": ("id,output\n1,é\n1.23457E+15,x\n", "line 3: a spreadsheet has rounded"),
    "totals": ("id,input,output\n1,q,é\nTotal,,3\n", "line 3: this is a row of totals"),
    "formula": (workbook(S=[["id", "output"], [1, "é"], [2, "=A1"]]), "sheet 'S', row 3: a formula"),
}


@pytest.mark.parametrize("fault", SKIPPABLE)
def test_a_broken_record_is_refused_with_its_place_or_skipped_and_listed(tmp_path, fault):
    content, message = SKIPPABLE[fault]
    path = write(tmp_path / "a.dat", content)
    with pytest.raises(InputError, match=rf"a\.dat, {message}.*--skip-bad-records"):
        open_source(path)
    source = open_source(path, skip_bad_records=True)
    assert answers_by_id(source) == {"1": "é"}
    assert [message in line for line in source.skipped] == [True]


REFUSED = {
    "empty": ("", "holds no records"),
    "header only": ("id,output\n", "holds no records"),
    "binary": (b"\x89PNG\x00\x01\x02", "is not text"),
    "unclosed quote": ('id,output\n1,"a\n2,b\n3,c\n', "line 2: a quote is not closed"),
    "broken list": ('[\n{"id": 1, "output": "a"},\n{"id": 2 "output": "b"}\n]', "line 3: not valid JSON"),
    "list cut short": ('[{"id": 1, "output": "a"}', "ends too early"),
    "gzip cut short": (gzip.compress(LINES.encode())[:-12], "gzip data is damaged"),
    "workbook cut short": (workbook(S=grid(ROWS))[:-50], "not a readable"),
    "two answers": ("id,output,response\n1,a,b\n", "'output', 'response' could each be the output"),
    "a column twice": ("id,output,Output\n1,a,b\n", "'Output' twice"),
    "no answer": ("id,bla\n1,a\n", "Its fields are 'id', 'bla'.*--output-field"),
    "two sheets": (workbook(X=grid(ROWS), Y=grid(ROWS)), "'X', 'Y'.*--sheet"),
    "the answer moves": (jsonl([{"id": 1, "answer": "a"}] * 30 + [{"id": 2, "output": "b"}]), "line 31.*unlike"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_what_skipping_cannot_mend_is_refused_with_its_cause(tmp_path, fault):
    content, message = REFUSED[fault]
    with pytest.raises(InputError, match=message):
        open_source(write(tmp_path / "a.dat", content), skip_bad_records=True)


def test_a_sheet_can_be_chosen(tmp_path):
    path = write(tmp_path / "a.xlsx", workbook(X=grid(ROWS[:1]), Y=grid(ROWS[1:])))
    assert list(answers_by_id(open_source(path, sheet="y"))) == ["0", "q3"]


@pytest.mark.parametrize("name", ["gone.jsonl", "*.jsonl"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(MissingFileError, match="jsonl"):
        open_source(tmp_path / name)


def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe or a device"):
        open_source(tmp_path / "pipe")


@pytest.mark.parametrize("form", [jsonl, json.dumps, delimited, parquet])
def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "MAX_RECORD", 1000)
    path = write(tmp_path / "a.dat", form([{"id": 1, "output": "a"}, {"id": 2, "output": "x" * 2000}]))
    with pytest.raises(InputError, match="larger than the limit"):
        open_source(path)


@pytest.mark.parametrize(
    "content",
    [gzip.compress(GOOD.encode() * 100_000), workbook(S=grid(ROWS)), parquet],
    ids=["gzip", "xlsx", "parquet"],
)
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, content):
    monkeypatch.setattr(limits, "MAX_UNPACKED", 100)
    monkeypatch.setattr(limits, "MAX_EXPANSION", 0)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        open_source(write(tmp_path / "a.dat", content(ROWS) if callable(content) else content))


def test_a_source_does_not_change_with_its_file(tmp_path):
    source = open_source(write(tmp_path / "a.jsonl", GOOD))
    write(tmp_path / "a.jsonl", "overwritten")
    assert answers_by_id(source) == {"1": "é"}


def test_rows_come_with_their_place_and_one_spelling_of_keys(tmp_path):
    path = write(tmp_path / "labels.csv", "My labels\n\nTASKID;Human Winner\n1;a\n\n2;NA\n".encode("utf-16"))
    assert list(read_rows(path, known=["task_id"], options=ReadOptions())) == [
        (f"{path}, line 4", {"task_id": "1", "human_winner": "a"}),
        (f"{path}, line 6", {"task_id": "2", "human_winner": "NA"}),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_text_is_read_in_any_usual_encoding(tmp_path, encoding):
    assert read_text(write(tmp_path / "c.toml", 'label = "café €"\r\n'.encode(encoding))) == 'label = "café €"\n'
