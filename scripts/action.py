"""The steps of the GitHub Action in action.yml: `python action.py prepare|compare|comment`."""

import hashlib
import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

BAD_INPUT, RUN_FAILED = 2, 3
REPORTS = ("report.md", "report.html", "junit.xml")
COMMENT_CHARACTERS = 60_000  # GitHub refuses more than 65,536.
SUMMARY_CHARACTERS = 250_000  # And a summary of more than 1 MiB.
PAGE = 100

# The name is the user's text, so only its digest goes into paths, cache keys and the comment's marker.
NAME = hashlib.sha256(os.fsencode(os.environ.get("INPUT_NAME", ""))).hexdigest()[:12]
FOLDER = Path(os.environ["RUNNER_TEMP"], f"pairwise-{NAME}")
STORE, OUT = FOLDER / "runs", FOLDER / "reports"
MARKER = f"<!-- pairwise-workers {NAME} -->"


def prepare() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    prefix = f"pairwise-{NAME}-"  # A cache is never overwritten, so each run saves under a key of its own.
    set_outputs(
        {"reports": OUT, "cache": STORE / ".pairwise", "key-prefix": prefix, "key": prefix + secrets.token_hex(8)}
    )


def compare() -> None:
    """The step itself succeeds, so that the cache and the comment follow. The last step fails the job."""
    with commands_stopped():
        status = run_command()
    report = OUT / "report.md"
    if not report.exists():  # Otherwise the comment would go on showing an earlier commit's result.
        status = status if status == BAD_INPUT else RUN_FAILED
        report.write_text("## The comparison gave no result\n\nThe job's log says why.\n", encoding="utf-8")
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(cut(report.read_text(encoding="utf-8"), SUMMARY_CHARACTERS))
    set_outputs({"exit-code": status, "passed": str(status == 0).lower()})


def run_command() -> int:
    command, gate = os.environ["INPUT_COMMAND"].strip(), os.environ["INPUT_GATE"].strip()
    try:
        arguments = shlex.split(os.environ["INPUT_ARGS"].replace("\\\n", " "))
    except ValueError as error:
        print(f"Error: the input 'args' cannot be split into words: {error}.", flush=True)
        return BAD_INPUT
    if command not in ("run", "compare"):
        print(f"Error: the input 'command' is 'run' or 'compare', not {command!r}.", flush=True)
        return BAD_INPUT
    # The cache has earlier runs too, and a run id that came again would replay one of them.
    run_id = f"ci-{secrets.token_hex(8)}"
    own = ["--store-dir", str(STORE), "--run-id", run_id, *([f"--gate={gate}"] if gate else [])]
    status = pairwise(command, *arguments, *own)
    if not (result := STORE / f"{run_id}.json").exists():
        return status
    shutil.copy(result, OUT / "result.json")
    from pairwise_workers import load_result, write_report

    loaded = load_result(result)
    for name in REPORTS:
        write_report(loaded, OUT / name)
    if loaded.last_gate is None:
        print("No gate was given, so only a run that fails can fail this job.", flush=True)
    return status if 0 <= status <= RUN_FAILED else RUN_FAILED


def pairwise(*arguments: str) -> int:
    """Both of its streams go to stdout, so that neither can overtake the line that stops workflow commands."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("INPUT_")}
    command = [sys.executable, "-P", "-m", "pairwise_workers", *arguments]
    return subprocess.run(command, env=variables, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL).returncode


def comment() -> None:
    """A comment that cannot be written, as on a pull request from a fork, does not decide the job."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))
    if not (pull := event.get("pull_request")):
        print("This is no pull request, so there is no comment to update.")
        return
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    comments, report = f"{issues}/{int(pull['number'])}/comments", (OUT / "report.md").read_text(encoding="utf-8")
    commit = f"\nFor commit {sha}.\n" if (sha := pull.get("head", {}).get("sha")) else ""
    body = {"body": f"{MARKER}\n{cut(report, COMMENT_CHARACTERS)}{commit}"}
    try:
        if (earlier := own_comment(comments)) is None:
            github("POST", comments, body)
        else:
            github("PATCH", f"{issues}/comments/{earlier}", body)
    except (OSError, HTTPException, ValueError) as error:
        why = f"HTTP {error.code}" if isinstance(error, HTTPError) else type(error).__name__
        print(f"::warning::The comment was not updated ({why}). The token needs 'pull-requests: write'.")


def own_comment(comments: str) -> int | None:
    """Anyone can paste the marker, so the author counts too. A workflow's token has no user: it is a bot's."""
    login = None
    with suppress(HTTPError):
        login = github("GET", "/user")["login"]
    for page in count(1):
        found = github("GET", f"{comments}?per_page={PAGE}&page={page}")
        for item in found:
            author = item.get("user") or {}
            is_ours = author.get("login") == login if login else author.get("type") == "Bot"
            if is_ours and (item.get("body") or "").startswith(MARKER):
                return int(item["id"])
        if len(found) < PAGE:
            break
    return None


def github(method: str, path: str, body: object = None) -> Any:
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = Request(os.environ["GITHUB_API_URL"] + path, data, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['INPUT_TOKEN']}")
    with urlopen(request, timeout=30) as reply:
        return json.load(reply)


def cut(report: str, limit: int) -> str:
    if len(report) <= limit:
        return report
    kept = report[:limit].rpartition("\n")[0]
    closing = "\n\n</details>" * (kept.count("<details>") - kept.count("</details>"))
    return f"{kept}{closing}\n\nThe rest is in the HTML report.\n"


def set_outputs(outputs: dict[str, object]) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())


@contextmanager
def commands_stopped() -> Iterator[None]:
    """The runner obeys a line of the log that starts with "::", and the log has text from the data."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)


if __name__ == "__main__":
    {"prepare": prepare, "compare": compare, "comment": comment}[sys.argv[1]]()
