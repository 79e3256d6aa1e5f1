import csv
import io
import json

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from pairwise_workers import load_result, write_report
from pairwise_workers.cli.choices import Command
from pairwise_workers.cli.closing import close_with
from pairwise_workers.cli.summary import print_summary
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.status import Status
from pairwise_workers.model.usage import Usage
from tests.results.building import Made, described_inputs, result_of

AWKWARD = "<img src=x> *a* _b_ `c` | [d](http://e.example) ~~f~~ &amp; \\ [bold red]g[/] :smile:"


def awkward_result(text):
    made = [Made("a", tags=(text,))] * 9 + [Made("b")] * 30 + [Made("f", task_id=text, reasons=(text, None))]
    return result_of(made, keys=(text,), names=(text, "B"))


def csv_rows(result, tmp_path):
    with write_report(result, tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def printed(result, width=200):
    console = Console(file=io.StringIO(), width=width)
    print_summary(result, console)
    return console.file.getvalue()


def test_markdown_opens_on_the_verdict_and_has_the_table(tmp_path):
    result_of("b" * 30 + "a" * 10 + "t" * 10, names=("old", "new"), store_dir=tmp_path)
    text = write_report(tmp_path / "made.json", tmp_path / "out" / "r.MD").read_text()
    assert text.startswith("## new (B) is better than old (A).\n")
    assert "| judge | B is better | 30 | 10 | 10 | 0 | 70.0% | 58.2% to 80.3% | 0.002 |" in text


def test_users_text_stays_text_in_markdown(tmp_path):
    text = write_report(awkward_result(AWKWARD + "\n# @team"), tmp_path / "r.md").read_text(encoding="utf-8")
    lines = [token.children for token in MarkdownIt("gfm-like", {"linkify": False}).parse(text) if token.children]
    assert {part.type for line in lines for part in line} == {"text", "strong_open", "strong_close"}
    assert sum([part.content for part in line] == [AWKWARD + " # @\u200bteam"] for line in lines) == 3
    assert "http://" not in text


def test_csv_has_every_case_and_a_failure_has_no_winner(tmp_path):
    made = [Made("tb", tags=("x", "y"), orders=("first", "first"), reasons=("één,\n", 'two "2"')), Made("f-")]
    rows = csv_rows(result_of(made, keys=("judge", "other"), stopped_at=1), tmp_path)
    assert [(r["task_id"], r["key"], r["winner"], r["failure_kind"], r["flipped"], r["in_verdict"]) for r in rows] == [
        ("t0", "judge", "tie", "", "True", "True"),
        ("t0", "other", "b", "", "", "True"),
        ("t1", "judge", "", "timeout", "", "False"),
    ]
    assert (rows[0]["reasoning"], rows[0]["swapped_reasoning"], rows[0]["tags"]) == ("één,\n", 'two "2"', "x; y")


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1"])
def test_users_text_is_no_formula_in_csv(tmp_path, text):
    last = csv_rows(awkward_result(text), tmp_path)[-1]
    assert last["task_id"] == last["key"] == last["failure_message"] == "'" + text


def test_users_text_stays_text_in_the_terminal():
    result = awkward_result(AWKWARD + "\x1b[2J")
    for text in (printed(result), result.summary()):
        assert "\x1b" not in text
        assert f"B is better than {AWKWARD}\\x1b[2J (A)" in text


def test_the_closing_table_gives_the_figures_the_status_and_the_usage():
    usage = Usage(calls=1200, cached_calls=5, input_tokens=9000, output_tokens=80, cost_usd=None)
    text = printed(result_of("b" * 20 + "t", n_pairs=99, status=Status.BUDGET_EXHAUSTED, usage=usage), width=80)
    assert any(line.split()[:6] == ["judge", "20", "1", "0", "0", "97.6%"] for line in text.splitlines())
    assert "ran out of budget with 21 of 99 pairs reached" in text
    assert "1,200 model calls and 5 from the cache; 9,000 tokens in, 80 out; cost unknown." in text


@pytest.mark.parametrize("name", ["r.html", "r.md", "r.csv"])
@pytest.mark.parametrize("text", [None, "half \ud83d a pair\x00"])
def test_an_empty_result_and_broken_unicode_make_valid_files(tmp_path, name, text):
    result = result_of("") if text is None else awkward_result(text)
    written = write_report(result, tmp_path / name).read_text(encoding="utf-8")
    assert ("half \\" if text else "task_id" if name == "r.csv" else "no task was decided") in written


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.html, \.md, \.csv or \.xml"):
        write_report(result_of("b"), tmp_path / "r.pdf")


def test_reports_say_what_was_judged_and_what_the_gate_found(tmp_path):
    result = result_of(["bb"] * 8, keys=("judge", "short"), inputs=described_inputs(missing=92))
    result.gate("better")
    loaded = load_result(result.save(tmp_path))
    reports = [write_report(loaded, tmp_path / name).read_text() for name in ("r.md", "r.html")]
    for text in (*reports, printed(loaded), loaded.summary()):
        for fact in ("on 8 of 100 tasks", "Which is kinder?", "judge-model", "Length.", "old.jsonl", "agents:new"):
            assert fact in text
        assert "0123456789ab" in text and "Be brief." in text and "c0dec0dec0de" in text
    for text in reports:
        assert "Gate better: not passed" in text and "B lacks 92 tasks" in text
        assert ", ".join(f"lost{n}" for n in range(92)) in text
    missing = [row for row in csv_rows(loaded, tmp_path) if row["failure_kind"] == "missing_in_b"]
    assert (len(missing), missing[-1]["task_id"], missing[-1]["in_verdict"]) == (184, "lost91", "False")


def test_markdown_fits_a_pull_request_however_many_tasks_are_missing(tmp_path):
    text = write_report(result_of("b" * 8, inputs=described_inputs(missing=20_000)), tmp_path / "r.md").read_text()
    assert len(text) < 65_536 and "more that the HTML and CSV reports list" in text


@pytest.mark.parametrize(("ended_at", "when"), [(None, "01-02 03:04"), ("2026-02-03T05:06:07+01:00", "02-03 04:06")])
def test_a_replay_says_that_it_is_one(tmp_path, capsys, ended_at, when):
    result = result_of("b" * 8, usage=Usage(calls=16), ended_at=ended_at)
    assert "replay" not in result.summary() and "spent then" not in result.summary()
    result.replayed = True
    reports = [write_report(result, tmp_path / name).read_text() for name in ("r.md", "r.html")]
    for text in (*reports, printed(result), result.summary()):
        assert f"replay of the result from 2026-{when} UTC" in text and "spent then, and nothing now" in text
    close_with(result, Command(json=True))
    assert json.loads(capsys.readouterr().out)["replayed_from"] == (ended_at or result.created_at)
    assert not load_result(result.save(tmp_path)).replayed
