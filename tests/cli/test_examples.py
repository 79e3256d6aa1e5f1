"""The examples and the README's code do what they say."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from ag2.events import ToolCallEvent

from pairwise_workers import load_result
from pairwise_workers.model.answers import answers
from pairwise_workers.results.stored import stored_pairs
from tests.support.provider import Reply, prefers_longer
from tests.support.servers import ROOT, environment, run

EXAMPLES = ROOT / "examples"


def python(*arguments, cwd, env=None):
    done = run([sys.executable, *arguments], cwd=cwd, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readmes_script(provider, tmp_path):
    [script] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    shutil.copytree(EXAMPLES / "data", tmp_path / "examples" / "data")
    printed = python("-c", script, cwd=tmp_path, env=environment(OPENAI_BASE_URL=provider.url))
    assert "is better than" in printed and len(provider.calls) == 20


def test_the_detached_run(fleet, provider, tmp_path):
    script, env = EXAMPLES / "detached_run.py", fleet.env | {"JUDGE_URL": provider.url}
    python(script, "submit", "example", EXAMPLES / "data/old.jsonl", EXAMPLES / "data/new.jsonl", cwd=tmp_path, env=env)
    assert "helpful" in python(script, "collect", "example", cwd=tmp_path, env=env)
    assert (tmp_path / "runs" / "example.json").exists() and len(provider.calls) == 20


@pytest.mark.slow
def test_the_custom_comparator(tmp_path):
    printed = python(EXAMPLES / "custom_comparator.py", cwd=tmp_path, env=environment(PAIRWISE_WORKERS=1))
    assert "gives-figures" in printed and "75.0%" in printed


@pytest.mark.slow
def test_the_two_agents(provider, tmp_path):
    provider.script = lambda call: prefers_longer(call) if call.answers[0] else call.body["messages"][0]["content"]
    printed = python(EXAMPLES / "two_agents.py", cwd=tmp_path, env=environment(MODEL_URL=provider.url))
    assert "careful (B) is better than brief (A)" in printed and len(provider.calls) == 8 * 4


def test_the_ci_gate(tmp_path):
    env = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "1 passed" in python(
        "-m", "pytest", "-c", "/dev/null", "-p", "no:cacheprovider", EXAMPLES / "ci_gate.py", cwd=tmp_path, env=env
    )


@pytest.mark.slow
def test_langgraph_against_pydantic_ai(provider, tmp_path):
    libraries = Path(sys.prefix, "frameworks")
    if not libraries.is_dir():
        pytest.skip("`make test` installs LangGraph and Pydantic AI.")

    def script(call):
        last = call.body["messages"][-1]
        if last["role"] == "tool":
            return f"It is {last['content']}, after {sum(m['role'] == 'user' for m in call.body['messages'])}."
        function = {"name": "multiply", "arguments": '{"left": 6, "right": 7}'}
        made = {"id": f"c{len(call.body['messages'])}", "type": "function", "function": function}
        return Reply(None, "tool_calls", message={"tool_calls": [made]})

    provider.script = script
    (tmp_path / "suite.jsonl").write_text('{"turns": ["6 times 7?", "Again?"], "reference": "It is 42, after 2."}')
    env = environment(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none", PYTHONPATH=f"{ROOT}:{EXAMPLES}:{libraries}")
    variants = "--variant-a", "frameworks:langgraph_app", "--variant-b", "frameworks:pydantic_ai_agent"
    python(
        "-m",
        "pairwise_workers",
        "run",
        "suite.jsonl",
        *variants,
        "--comparator",
        "no-errors",
        "--run-id",
        "r",
        cwd=tmp_path,
        env=env,
    )
    [(_, pair)] = stored_pairs(load_result(tmp_path / "runs/r.json"), [0])
    for trace in (pair.a, pair.b):
        assert answers(trace) == ["It is 42, after 1.", "It is 42, after 2."]
        assert [call.name for call in trace.events_of(ToolCallEvent)] == ["multiply"] * 2 and trace.tokens.total > 0
