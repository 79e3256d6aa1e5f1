"""A batch run from the command line, and in Flower."""

import json
from contextlib import closing

import pytest

from pairwise_workers.ledger.connection import Connection
from pairwise_workers.ops.flower.pages import RunCard
from pairwise_workers.runs.cases import Cases
from pairwise_workers.runs.status import status_of
from tests.support.servers import wait_until


def compare(provider, *flags):
    judge = ["--judge-model", "m", "--judge-url", provider.url, "--criterion", "Better?", "--price", "m=2,10"]
    return ["compare", "a.jsonl", "b.jsonl", *judge, *flags]


def test_the_estimate_is_half_of_the_usual_one(cli, provider):
    usual, batch = (
        json.loads(cli(*compare(provider, "--dry-run", "--json", f)).stdout) for f in ("--no-batch", "--batch")
    )
    assert batch["usage"]["cost_usd"] == pytest.approx(usual["usage"]["cost_usd"] / 2, rel=1e-4)
    assert usual["usage"]["cost_usd"] and not provider.steps


def test_a_detached_run_shows_its_batch_and_is_cancelled_and_finished_directly(cli, fleet, provider):
    provider.holding = True
    assert cli(*compare(provider, "--batch", "--detach", "--run-id", "night")).returncode == 0
    wait_until(lambda: provider.steps["get"])
    [batch] = provider.batches
    provider.work_on(batch, 21)
    line = f"{batch.id} for m: in_progress, 21 of 60 requests done, since 20"
    wait_until(lambda: line in cli("status", "night").stdout)
    with closing(Connection(fleet.settings)) as redis:
        cases = Cases.of(redis, "night")
        assert RunCard.of(cases, status_of(redis, cases.spec, cases.state), 0, 5).batches[0].startswith(line)

    assert "night: cancelled" in cli("cancel", "night").stdout and batch.state == "cancelled"
    result = json.loads(cli("resume", "night", "--no-batch", "--json").stdout)
    assert (len(result["cases"]), len(provider.calls), len(provider.batches)) == (30, 60 - 21, 1)
