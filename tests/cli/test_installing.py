"""The package as users install it, run outside the checkout."""

import ast
import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.servers import ROOT, environment

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def requirements(*extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return {canonicalize_name(Requirement(line).name): Requirement(line) for line in lines}


def imported(folder):
    """The top-level modules that the files import, also inside functions."""
    names = set()
    for node in (node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


@pytest.mark.slow
def test_every_distribution_that_the_package_imports_is_declared():
    declared = requirements("anthropic", "parquet")
    # Each of these two is there on some Pythons only.
    owners = packages_distributions() | {"backports": ["backports.zstd"]}
    modules = imported(ROOT / "pairwise_workers") - sys.stdlib_module_names - {"compression", "pairwise_workers"}

    assert {"ag2", "tornado"} <= modules
    assert [name for name in modules if not declared.keys() & map(canonicalize_name, owners.get(name, [name]))] == []


@pytest.mark.parametrize("name", ["celery", "kombu", "flower", "redis"])
def test_a_library_whose_internals_are_used_is_held_to_one_minor_version(name):
    bounds = {bound.operator: bound.version for bound in requirements()[name].specifier}
    major, minor = bounds[">="].split(".")[:2]

    assert bounds["<"] == f"{major}.{int(minor) + 1}"


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if shutil.which("git") is None or not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+file://{ROOT}"


@pytest.mark.parametrize("package", [wheel, git_url])
@pytest.mark.slow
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
    assert demo.stderr.endswith("pairwise view runs\n")

    def shipped(package):
        return {path.relative_to(package) for path in package.rglob("*") if path.suffix in (".html", ".css", ".js")}

    assert package is git_url or shipped(site / "pairwise_workers") == shipped(ROOT / "pairwise_workers")
    view = [site / "bin" / "pairwise", "view", "runs", "--port", "0"]
    with subprocess.Popen(view, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", viewer.stdout.readline())[0]
            for path in ("/", "/static/viewer.js", f"/runs/{result['run_id']}?q=calculator"):
                assert httpx2.get(url + path, trust_env=False, timeout=60).status_code == 200
        finally:
            viewer.terminate()
