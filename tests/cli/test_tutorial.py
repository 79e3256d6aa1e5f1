"""The commands of the tutorial and of the README run as they are written, and print what the text shows."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.provider import prefers_longer
from tests.support.servers import ROOT

FILES = ROOT / "examples" / "tutorial"
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()
ROWS = list(csv.DictReader((FILES / "questions.csv").read_text().splitlines()))


def bike_shop(call):
    """The judge prefers the longer answer. Each prompt mostly gets the kind of answer that it asks for."""
    if call.answers[0]:
        return prefers_longer(call)
    number, rule = next((n, row["context"]) for n, row in enumerate(ROWS, 1) if row["question"] in call.prompt)
    assert rule in call.prompt
    system = call.body["messages"][0]["content"]
    if "Be brief" in system:
        return rule if number % 5 == 0 else f"{rule} Write to us if you need more." if number % 7 == 0 else "Ask us."
    return rule if "one sentence" in system or number % 5 == 0 else f"{rule} Shall I help with that?"


def commands(text):
    """Each command of the shell blocks, with the lines of output that stand below it."""
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", text.replace("\\\n", ""), re.S):
        for step in filter(None, block.splitlines()) if kind == "sh" else re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, *shown = step.split("\n")
            yield (
                shlex.split(re.sub(r"\s#.*", "", command)),
                [line for line in shown if line.strip() not in ("", "...")],
            )


@pytest.fixture
def follow(cli, provider, tmp_path, monkeypatch):
    """Follows a text as a new user would, with no fleet. Returns the calls that each `pairwise` command made."""
    shutil.copytree(FILES, tmp_path / "examples" / "tutorial", ignore=shutil.ignore_patterns("runs"))
    monkeypatch.delenv("PAIRWISE_REDIS_URL")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("COLUMNS", "120")
    provider.script = bike_shop

    def run(text):
        calls, status = [], 0
        for words, shown in commands(text):
            if words == ["echo", "$?"]:
                assert shown == [str(status)]
                status = 0
                continue
            assert status == 0, "The text does not say that its last command fails."
            match words:
                case ["cd", folder]:
                    monkeypatch.chdir(folder)
                case ["export", assignment]:
                    monkeypatch.setenv(*assignment.split("="))
                case ["pairwise", "view"]:  # It serves until it is stopped, and has tests of its own.
                    assert any(Path("runs").glob("*.json"))
                case ["pairwise", *arguments]:
                    before, done = len(provider.calls), cli(*arguments)
                    calls.append(len(provider.calls) - before)
                    status, printed = done.returncode, " ".join((done.stderr + done.stdout).split())
                    assert status < 2 and all(" ".join(line.split()) in printed for line in shown), (
                        done.stderr + done.stdout
                    )
                case _:
                    assert words[0] in ("make", "source")
        assert status == 0
        return calls

    return run


def test_the_tutorial(follow, tmp_path):
    estimate, week1, *free, week2, politer = follow(TUTORIAL)
    # Both sides answer 20 questions, and the judge sees the 16 pairs that differ in both orders.
    assert (estimate, week1, set(free)) == (0, 40 + 32, {0})
    assert (week2, politer) == (20 + 32, 32)
    assert ROWS[0]["question"] in (tmp_path / "examples/tutorial/runs/week1.html").read_text()


def test_the_tutorial_quotes_its_files_as_they_are():
    quoted = [line for block in re.findall(r"```(?:csv|text)\n(.*?)```", TUTORIAL, re.S) for line in block.splitlines()]
    actual = {line for path in FILES.glob("*.*") for line in path.read_text().splitlines()}
    assert quoted and set(quoted) <= actual


def test_the_readmes_first_command(follow):
    opening = (ROOT / "README.md").read_text().partition("\n## ")[0]
    assert follow(opening) == [40 + 32]
