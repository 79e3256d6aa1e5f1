import csv
import io

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from pairwise_workers import write_report
from pairwise_workers.cli.summary import print_summary
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.status import Status
from pairwise_workers.model.usage import Usage
from tests.results.building import Made, result_of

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
    with pytest.raises(InputError, match=r"\.html, \.md or \.csv"):
        write_report(result_of("b"), tmp_path / "r.pdf")
