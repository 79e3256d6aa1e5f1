import asyncio
import inspect
import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from pairwise_workers import evaluate_pairwise
from pairwise_workers.cli.check import check
from pairwise_workers.cli.choices import choose
from pairwise_workers.cli.comparators import comparators_of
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


def prompts(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)["sample"]["prompts"]


@pytest.fixture
def both(tmp_path, monkeypatch):
    """The first pair needs no judge."""
    monkeypatch.chdir(tmp_path)
    write(
        tmp_path / "tasks.jsonl", jsonl([{"task_id": n, "inputs": {"input": "Why?", "passage": "Ice."}} for n in "12"])
    )
    for name, answer in (("a.jsonl", "So."), ("b.jsonl", "<think>Hm.</think>Thus.")):
        write(tmp_path / name, jsonl([{"id": 1, "output": "Same."}, {"id": 2, "output": answer}]))
    return "a.jsonl", "b.jsonl", "--suite", "tasks.jsonl"


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        (["--criterion", "Better?"], {"criterion": ["Better?"]}),
        (["--judge-prompt", "own.md", "--no-swap"], {"judge_prompt": "own.md", "swap": False}),
    ],
)
async def test_the_prompt_shown_is_the_one_that_a_run_sends(tmp_path, both, fleet, provider, flags, chosen):
    write(tmp_path / "own.md", "Pick one.\n{first_answer}\n{second_answer}")
    (shown,) = await asyncio.to_thread(prompts, *both, *flags)
    judges = comparators_of(choose({"judge_model": "m", "judge_url": provider.url, **chosen}).command)
    await evaluate_pairwise(*both[:2], suite=both[3], comparators=judges, store_dir=None, settings=fleet.settings)
    sent = [[message["content"] for message in call.body["messages"]] for call in provider.calls]
    assert sent == [[shown["system"], user] for user in shown["user"]] and len(sent) == 1 + chosen.get("swap", True)
    text = (await asyncio.to_thread(run, *both, *flags)).output
    assert all(part in text for part in (*sent[0], "context    passage: Ice."))


def test_check_notes_thinking_unless_it_is_kept(both):
    left_out, kept = (run(*both, "--criterion", "Better?", *flag).output for flag in ([], ["--keep-thinking"]))
    assert "Note: B has <think> text in 1 of the 2 pairs looked at." in left_out and "Hm." not in left_out
    assert "Note: B has" not in kept and "\n<think>Hm.</think>Thus.\n" in kept


def test_check_says_when_the_judge_would_not_be_called(both):
    assert (
        "no call for any pair looked at. For this one: The answers are identical."
        in run("a.jsonl", "a.jsonl", "--criterion", "Better?").output
    )


@pytest.mark.parametrize(
    ("written", "key", "text"),
    [
        ("@rubric.md", "judge", "Be\nkind."),
        ("tone=@rubric.md", "tone", "Be\nkind."),
        ("@mentions are handled well", "judge", "@mentions are handled well"),
        ("It cites rubric.md", "judge", "It cites rubric.md"),
    ],
)
def test_a_criterion_is_read_from_a_file_as_people_save_them(tmp_path, both, written, key, text):
    (tmp_path / "rubric.md").write_bytes("Be\r\nkind.\r\n".encode("utf-16"))
    (shown,) = prompts(*both, "--criterion", written)
    assert shown["key"] == key and f":\n{text}\n\n" in shown["system"]


@pytest.mark.parametrize(
    ("written", "message"),
    [("k=empty.txt", "write @empty.txt"), ("@empty.txt", "is empty"), ("@my rubirc.md", "does not exist")],
)
def test_a_criterion_that_is_no_text_is_refused(tmp_path, both, written, message):
    write(tmp_path / "empty.txt", " ")
    assert message in str(run(*both, "--criterion", written).exception)


@pytest.mark.parametrize("line", ['criterion = "k={}"', 'criterion = ["{}"]', '[criterion]\nk = "{}"'])
def test_a_run_files_criterion_is_relative_to_it(tmp_path, both, line):
    (folder := tmp_path / "my runs").mkdir()
    write(folder / "rubric.md", "Be kind.")
    assert "Be kind." in prompts(*both, "--config", write(folder / "run.toml", line.format("@rubric.md")))[0]["system"]
    for written, message in (("rubric.md", "write @rubric.md"), ("@rubric", "does not exist")):
        assert message in str(run(*both, "--config", write(folder / "run.toml", line.format(written))).exception)


def test_every_reading_option_is_a_flag():
    assert ReadOptions.model_fields.keys() <= inspect.signature(check).parameters.keys()


def test_the_command_is_light_to_import():
    heavy = "{'ag2', 'pydantic', 'numpy', 'openpyxl'}"
    code = f"import sys, pairwise_workers.cli.check, pairwise_workers.sources; print({heavy} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_a_suite_without_a_known_question_is_said_to_be_that(tmp_path):
    both = write(tmp_path / "both.csv", "id,output_a,output_b\n1,Pear.,Fig.\n")
    shown = run(both, "--suite", write(tmp_path / "suite.csv", "id,text\n1,Name a fruit.\n")).output
    assert "the suite has no field that is known to hold the question. Its fields are 'id', 'text'" in shown
    assert "give a --suite" not in shown
