"""The package as users install it, run outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.servers import ROOT, environment


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if shutil.which("git") is None or not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+file://{ROOT}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_from_an_installed_copy(tmp_path, package):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run([*pip, "--target", site, package(tmp_path)], check=True)
    env = environment(PYTHONPATH=site)
    where = [sys.executable, "-c", "import pairwise_workers; print(pairwise_workers.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, env=env, text=True).startswith(str(site))

    demo = subprocess.run(
        [site / "bin" / "pairwise", "demo", "--json"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    result = json.loads(demo.stdout)
    assert (result["status"], result["verdicts"]["contains"]["decision"], result["failures"]) == ("complete", "b", [])
    assert (tmp_path / "runs" / f"{result['run_id']}.html").stat().st_size > 10_000
