"""The GitHub Action. Its steps run as a runner would run them, against a scripted GitHub on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from tests.support.samples import write_answers

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "token-of-the-workflow"
ODD = "$(touch made) `touch made`; touch made\n::error::obeyed"


class GitHub(BaseHTTPRequestHandler):
    def answer(self):
        comments, size = self.server.comments, int(self.headers.get("Content-Length", 0))
        sent = json.loads(self.rfile.read(size)) if size else None
        status, reply = 200, {}
        if self.headers["Authorization"] != f"Bearer {TOKEN}" or self.path == "/user":
            status = 403
        elif found := re.fullmatch(r"/repos/team/app/issues/7/comments\?per_page=100&page=(\d+)", self.path):
            reply = comments[(int(found[1]) - 1) * 100 :][:100]
        elif (self.command, self.path) == ("POST", "/repos/team/app/issues/7/comments"):
            comments.append({"id": len(comments), "user": {"type": "Bot"}, **sent})
        else:
            comments[int(self.path.removeprefix("/repos/team/app/issues/comments/"))].update(sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def github():
    server = HTTPServer(("127.0.0.1", 0), GitHub)
    server.comments = []
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def job(tmp_path, github):
    """Each call is a job on a fresh machine. Returns its exit status, its log, its summary and the action's outputs."""
    (tmp_path / "event.json").write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": "c0ffee"}}}))
    temp, caches = tmp_path / "runner", {}

    def run(**inputs):
        shutil.rmtree(temp, ignore_errors=True)
        temp.mkdir()
        values = {f"inputs.{name}": about.get("default") for name, about in ACTION["inputs"].items()}
        values |= {f"inputs.{name}": value for name, value in {"github-token": TOKEN, **inputs}.items()}
        variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
            "RUNNER_TEMP": str(temp),
        }

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values[found[1]], text)

        log = ""
        for step in ACTION["runs"]["steps"][1:]:  # The first installs what this machine already has.
            if "uses" in step:
                use_cache(step["uses"], {name: filled(text) for name, text in step["with"].items()})
                continue
            (temp / "output").write_text("")
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                env=variables | {name: filled(text) for name, text in step["env"].items()},
                cwd=tmp_path / filled(step.get("working-directory", ".")),
                capture_output=True,
                text=True,
            )
            log += done.stdout + done.stderr
            assert done.returncode == 0 or step is ACTION["runs"]["steps"][-1], log
            written = (line.split("=", 1) for line in (temp / "output").read_text().splitlines())
            values |= {f"steps.{step['id']}.outputs.{name}": value for name, value in written}
        outputs = {name: filled(output["value"]) for name, output in ACTION["outputs"].items()}
        return done.returncode, log, (temp / "summary").read_text(), outputs

    def use_cache(action, given):
        if "/save@" in action and Path(given["path"]).exists():
            caches[given["key"]] = shutil.copytree(given["path"], tmp_path / "caches" / given["key"])
        elif "/restore@" in action and (keys := [key for key in caches if key.startswith(given["restore-keys"])]):
            shutil.copytree(caches[keys[-1]], given["path"])

    return run


def obeyed(log):
    """The workflow commands that a runner would act on."""
    return re.findall(r"^\s*::.*", re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", log), re.M)


@pytest.mark.slow
def test_the_action_gates_keeps_the_cache_and_updates_one_comment(job, github, provider, tmp_path):
    write_answers(tmp_path, 12)
    args = f"a.jsonl b.jsonl --judge-url {provider.url} --judge-model m\n--criterion Better? --name-b '{ODD}'"
    status, log, summary, outputs = job(command="compare", args=args, gate="better", name=ODD)
    assert (status, outputs["passed"], len(provider.calls)) == (1, "false", 24), log
    assert "Gate better: not passed" in summary and summary in github.comments[0]["body"]
    assert {*os.listdir(outputs["reports"])} == {"result.json", "report.html", "report.md", "junit.xml"}
    assert "\n::error::obeyed" in log and not obeyed(log) and TOKEN not in log and not (tmp_path / "made").exists()

    quoting = {"user": {"type": "User"}, "body": github.comments[0]["body"]}
    github.comments[:] = [*({"id": n, **quoting} for n in range(100)), github.comments[0] | {"id": 100}]
    status, log, _, outputs = job(command="compare", args=f"{args} --margin 0.3", gate="not-worse", name=ODD)
    assert (status, outputs["passed"], len(provider.calls)) == (0, "true", 24), log
    assert ["Gate not-worse: passed" in comment["body"] for comment in github.comments] == [False] * 100 + [True]


@pytest.mark.parametrize("inputs", [{"args": "'unclosed"}, {"args": "x", "command": ODD}])
def test_bad_input_fails_the_job_and_replaces_the_last_result(job, github, inputs):
    status, log, _, _ = job(**inputs)
    assert status == 2 and "Error: the input" in log and not obeyed(log)
    assert "gave no result" in github.comments[0]["body"]


def test_a_token_that_cannot_comment_is_only_a_warning(job, github):
    status, log, _, _ = job(args="'", **{"github-token": "of-a-fork"})
    assert (status, github.comments) == (2, []) and "HTTP 403" in obeyed(log)[0]


def test_no_input_is_pasted_into_a_script():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed.")
def test_actionlint_accepts_the_action_and_the_documented_workflow(tmp_path):
    """It reads only an action's inputs and outputs, so the steps are also given to it as a workflow."""
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    documented = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/ci.md").read_text(), re.S)[1]
    (workflows / "documented.yml").write_text(re.sub(r"\S+/pairwise-workers@\S+", "./", documented))
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    as_workflow = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {"steps": {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}},
    }
    (workflows / "steps.yml").write_text(yaml.safe_dump(as_workflow))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
