import inspect
import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from pairwise_workers.cli.check import check
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import ReadOptions
from tests.sources.files import jsonl, write


def run(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def a(tmp_path):
    rows = [{"id": n, "input": "[bold]Why?", "output": "\x1b[2J\ud800because"} for n in (1, 2, 2, 3)]
    return write(tmp_path / "old.jsonl", jsonl(rows))


def test_check_shows_formats_fields_counts_and_a_pair_as_plain_text(tmp_path, a):
    result = run(a, write(tmp_path / "new.csv", "ID;Response\n1;so\n2;thus\n4;no\n"))
    shown = " ".join(result.output.split())
    assert result.exit_code == 0
    assert "format csv fields id = ID, output = Response traces 3, 0 with a variant error unmatched 1: '4'" in shown
    assert "unmatched 1: '3' repeated 1: '2'" in shown
    assert "Pairs: 3, by id" in shown
    assert r"question [bold]Why? A \x1b[2J\ud800because B so" in shown


def test_check_as_json_with_a_suite_and_skipped_records(tmp_path, a):
    b = write(tmp_path / "new.csv", "key,text\n1,so\n2,thus\n3,a,b\n")
    suite = write(tmp_path / "suite.csv", "id,question,reference\n1,From the suite,r\n")
    found = json.loads(run(a, b, "--json", "--suite", suite, "--id-field", "id,key", "--skip-bad-records").stdout)
    assert (found["pairs"], found["a"]["unmatched"], found["suite"]["pairs_without_task"]) == (3, ["3"], ["2", "2"])
    assert (found["sample"]["questions"], found["sample"]["b"]["answers"]) == (["From the suite"], ["so"])
    assert "new.csv, line 4" in found["skipped"][0]


def test_no_pairs_is_bad_input_after_the_findings(tmp_path, a):
    result = run(a, write(tmp_path / "new.csv", "id,output\nx,y\n"))
    assert isinstance(result.exception, InputError)
    assert "Pairs: 0" in result.output


def test_every_reading_option_is_a_flag():
    assert ReadOptions.model_fields.keys() <= inspect.signature(check).parameters.keys()


def test_the_command_is_light_to_import():
    heavy = "{'ag2', 'pydantic', 'numpy', 'openpyxl'}"
    code = f"import sys, pairwise_workers.cli.check, pairwise_workers.sources; print({heavy} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
