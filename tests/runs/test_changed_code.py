"""A run is of one version of the user's code, and a replay says that it is one."""

import importlib
import json
import shutil
import subprocess
import sys
from uuid import uuid4

import pytest

from pairwise_workers import InputError, RunOptions, attach, evaluate_pairwise, load_result, ref, run_pairwise
from pairwise_workers.model.code import source_digests
from tests.support.parts import part
from tests.support.samples import source, sources, suite, write_answers

AGENTS = """
from ag2 import Agent
from ag2.testing import TestConfig

a = Agent("a", "Be brief.", config=TestConfig("medium"))

def b():
    from {words} import ANSWER
    return Agent("b", config=TestConfig(ANSWER))
"""
COMPARATOR = """
from ag2.eval import PairwiseOutcome

class Mine:
    key = "mine"
    async def compare(self, *, task, **traces):
        assert task.task_id != {broken!r}
        return PairwiseOutcome(winner="b")
"""


@pytest.fixture
def code(tmp_path, monkeypatch):
    """A folder on the import path, and a name that no other test has imported."""
    (tmp_path / "code").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path / "code", f"mine_{uuid4().hex[:8]}"


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    importlib.invalidate_caches()


def test_a_worker_finds_code_in_nested_folders_that_it_has_not_imported_yet(code):
    folder, name = code
    (folder / name).mkdir()
    write(folder / name / "evals" / "agents.py", AGENTS.format(words=".words"))
    write(folder / name / "evals" / "words.py", "ANSWER = 'no'")
    before = source_digests(f"{name}.evals.agents")
    importlib.import_module(f"{name}.evals.agents")
    assert before == source_digests(f"{name}.evals.agents")
    assert set(before) == {f"{name}.evals.agents", f"{name}.evals.words"}


@pytest.mark.slow
async def test_a_worker_that_loaded_old_code_stays_out(code, new_fleet, tmp_path):
    folder, name = code
    write(folder / name / "__init__.py", "")
    write(folder / name / "agents.py", AGENTS.format(words=".words"))
    write(folder / name / "words.py", "ANSWER = 'no'")
    fleet = new_fleet(include=[name])
    fleet.start_workers(PYTHONPATH=f"{fleet.env['PYTHONPATH']}:{folder}")

    async def run(**arguments):
        sides = {"variant_a": f"{name}.agents:a", "variant_b": f"{name}.agents:b"}
        return await run_pairwise(suite(20), **sides, comparators=["shorter"], settings=fleet.settings, **arguments)

    first = await run()
    assert first.tally("shorter") == (0, 20, 0)
    write(folder / name / "unrelated.py", "")
    assert (await run()).tally("shorter") == (0, 20, 0)

    write(folder / name / "words.py", "ANSWER = 'far too many words'")
    with pytest.raises(InputError, match=rf"No worker can take.*{name}.words.*restart.*--allow-changed-code"):
        await run()
    allowed = await run(options=RunOptions(allow_changed_code=True))
    assert allowed.facts.inputs.provenance.code_may_differ and "other code" in allowed.summary()

    fleet.start_workers(PYTHONPATH=f"{fleet.env['PYTHONPATH']}:{folder}")
    second = await run()
    assert second.tally("shorter") == (20, 0, 0)
    assert first.facts.inputs.provenance.variants["b"].digest != second.facts.inputs.provenance.variants["b"].digest


async def test_a_worker_knows_a_module_that_it_imported_for_another_package(code, new_fleet):
    folder, name = code
    write(
        folder / name / "__init__.py", AGENTS.format(words="string").replace("import ANSWER", "import digits as ANSWER")
    )
    write(folder / f"{name}_app" / "__init__.py", f"from {name} import a, b")
    fleet = new_fleet(include=[name, f"{name}_app"])
    fleet.start_workers(PYTHONPATH=f"{fleet.env['PYTHONPATH']}:{folder}")

    async def run(module):
        sides = {"variant_a": f"{module}:a", "variant_b": f"{module}:b"}
        return await run_pairwise(suite(2), **sides, comparators=["shorter"], settings=fleet.settings)

    await run(f"{name}_app")
    write(folder / name / "__init__.py", AGENTS.format(words="string").replace("medium", "changed"))
    with pytest.raises(InputError, match=f"other code for '{name}'"):
        await run(name)


async def test_a_process_does_not_run_what_it_imported_before_an_edit(code, tmp_path):
    folder, name = code
    write(folder / f"{name}.py", AGENTS.format(words=f"{name}_words"))
    write(folder / f"{name}_words.py", "ANSWER = 'no'")

    async def run(run_id):
        sides = {"variant_a": f"{name}:a", "variant_b": f"{name}:b"}
        return await run_pairwise(suite(3), **sides, comparators=["shorter"], store_dir=tmp_path, run_id=run_id)

    assert (await run("first")).tally("shorter") == (0, 3, 0)
    write(folder / f"{name}_words.py", "ANSWER = 'far too many words'")
    with pytest.raises(InputError, match=rf"imported '{name}_words' before the files were changed"):
        await run("second")
    importlib.reload(sys.modules[f"{name}_words"])
    assert (await run("second")).tally("shorter") == (3, 0, 0)

    for _ in ("from Redis", "from the file"):
        with pytest.raises(InputError, match="has changed since run 'first' began"):
            await run("first")
        shutil.rmtree(tmp_path / ".pairwise")
    assert load_result(tmp_path / "first.json").tally("shorter") == (0, 3, 0)


async def test_a_mended_comparator_retries_its_failures_only_when_allowed(code, tmp_path):
    folder, name = code
    write(folder / f"{name}.py", COMPARATOR.format(broken="t1"))
    result = await evaluate_pairwise(*sources(3), comparators=[ref(f"{name}:Mine")], store_dir=tmp_path, run_id="r")
    assert len(result.failures) == 1

    write(folder / f"{name}.py", COMPARATOR.format(broken="nothing"))
    importlib.reload(sys.modules[name])
    async with await attach("r", store_dir=tmp_path) as run:
        with pytest.raises(InputError, match="--allow-changed-code"):
            await run.retry_failed()
        assert (await run.result()).failures == result.failures
        await run.retry_failed(RunOptions(allow_changed_code=True))
        mended = await run.result()
    assert mended.tally("mine") == (0, 3, 0) and not mended.replayed
    assert mended.facts.inputs.provenance.code_may_differ


async def test_a_replay_says_so_and_from_when(fleet, provider, tmp_path, caplog):
    async def run():
        arguments = {"store_dir": tmp_path, "run_id": "again", "settings": fleet.settings}
        return await evaluate_pairwise(*sources(4), comparators=[provider.judge()], **arguments)

    first = await run()
    assert not first.replayed and "replay" not in first.summary() + caplog.text
    for _ in ("from Redis", "from the file"):
        caplog.clear()
        again = await run()
        assert again.replayed and again.facts.ended_at == first.facts.ended_at
        assert "replay" in again.summary().lower() and first.facts.ended_at[:10] in caplog.text
        fleet.server.client.delete(*fleet.server.client.keys(f"{fleet.namespace}:run:again:*"), "nothing")
    assert len(provider.calls) == 8


async def test_an_id_is_not_replayed_for_an_a_that_has_gained_tasks(fleet):
    async def run(a):
        b = source({"t0": "y"})
        return await evaluate_pairwise(
            source(a), b, comparators=["shorter"], store_dir=None, run_id="gained", settings=fleet.settings
        )

    await run({"t0": "xx"})
    with pytest.raises(InputError, match="other inputs"):
        await run({"t0": "xx", "t1": "xx"})


async def test_a_result_says_what_was_judged(fleet, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = write_answers(tmp_path, 2)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Answers"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()

    comparators = [provider.judge(criterion="Which is kinder?"), "shorter", part("Longer", delay=0.0)]
    result = await evaluate_pairwise(a, b, comparators=comparators, store_dir=tmp_path, settings=fleet.settings)
    said = json.loads((tmp_path / f"{result.run_id}.json").read_text())["provenance"]
    judge, shorter, longer = said["comparators"].values()
    assert (judge["criterion"], judge["model"]) == ("Which is kinder?", "openai/test-model")
    assert "characters" in shorter["measures"]
    assert longer["ref"] == "tests.support.parts:Longer(delay=0.0)" and len(longer["digest"]) == 12
    assert [side["file"] for side in said["variants"].values()] == ["a.jsonl", "b.jsonl"]
    assert (said["git_commit"], said["git_dirty"]) == (commit, False)


async def test_a_result_has_each_agents_model_and_prompt_and_no_secret(provider, monkeypatch):
    from ag2 import Agent

    monkeypatch.setenv("DB_PASSWORD", "hunter2hunter2")
    a = Agent("a", "Log in with hunter2hunter2.", config=provider.config("old", api_key="sk-not-for-results"))
    result = await run_pairwise("Hello", variant_a=a, variant_b=part("terse"), comparators=["shorter"])
    variants = result.to_dict()["provenance"]["variants"]
    assert (variants["a"]["model"], variants["a"]["prompt"]) == ("openai/old", "Log in with ***.")
    assert variants["b"]["ref"] == "tests.support.parts:terse"
    assert "sk-not" not in json.dumps(result.to_dict())
