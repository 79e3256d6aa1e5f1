"""The examples and the README's code do what they say."""

import re
import shutil
import subprocess
import sys

from tests.support.provider import prefers_longer
from tests.support.servers import ROOT, environment

EXAMPLES = ROOT / "examples"


def python(*arguments, cwd, env=None):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=env or environment(), capture_output=True, text=True
    )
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


def test_the_custom_comparator(tmp_path):
    printed = python(EXAMPLES / "custom_comparator.py", cwd=tmp_path, env=environment(PAIRWISE_WORKERS=1))
    assert "gives-figures" in printed and "75.0%" in printed


def test_the_two_agents(provider, tmp_path):
    provider.script = lambda call: prefers_longer(call) if call.answers[0] else call.body["messages"][0]["content"]
    printed = python(EXAMPLES / "two_agents.py", cwd=tmp_path, env=environment(MODEL_URL=provider.url))
    assert "careful (B) is better than brief (A)" in printed and len(provider.calls) == 8 * 4


def test_the_ci_gate(tmp_path):
    env = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "1 passed" in python(
        "-m", "pytest", "-c", "/dev/null", "-p", "no:cacheprovider", EXAMPLES / "ci_gate.py", cwd=tmp_path, env=env
    )
