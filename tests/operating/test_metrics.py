import asyncio
import re
import subprocess
from contextlib import closing

import pytest

from pairwise_workers import RunOptions, evaluate_pairwise, run_pairwise, submit, submit_suite
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.ledger.ledger import Lease, Ledger
from pairwise_workers.ledger.record import RunRecord
from pairwise_workers.ledger.spending import charge, count_rate_limited
from pairwise_workers.model.outcome import Mark, Outcome, PairFacts
from pairwise_workers.model.spec import Unit
from pairwise_workers.model.usage import Spend
from tests.operating.rigs import metrics, program
from tests.support.parts import Longer, part, started
from tests.support.provider import Error, prefers_longer
from tests.support.samples import sources, suite
from tests.support.servers import ROOT, Fleet, until


@pytest.fixture
def unstaffed(shared_redis, tmp_path):
    """The settings of a namespace with no worker."""
    return Fleet(shared_redis, tmp_path).settings


async def test_the_counters_agree_with_the_provider_and_outlive_the_runs(guarded):
    provider, before = guarded.provider, metrics(guarded.settings)
    provider.script = lambda call: (
        Error(429, headers={"retry-after": "0"}) if len(provider.calls) <= 2 else prefers_longer(call)
    )
    comparators = [provider.judge("counted"), part("Longer", trouble={"t0": "raise", "t1": "none"})]
    options = RunOptions(prices={"counted": {"input": 2, "output": 10}})
    for _ in range(2):
        run = await submit(*sources(3), comparators=comparators, options=options, settings=guarded.settings)
        await run.result()
        with closing(Connection(guarded.settings)) as redis:
            RunRecord(redis, run.id).delete()
    agents = {"variant_a": part("terse"), "variant_b": part("terse")}
    after = metrics(guarded.settings)
    tokens = [sum(getattr(call, f"{side}_tokens") for call in provider.answered) for side in ("input", "output")]
    assert {name: after[name] - before[name] for name in after if "_total" in name and after[name] != before[name]} == {
        "cases_total:a": 2,
        "cases_total:b": 6,
        "cases_total:failed": 4,
        "failures_total:error": 2,
        "failures_total:invalid_outcome": 2,
        "model_calls_total": 6,
        "cache_hits_total": 6,
        "rate_limited_calls_total": 2,
        "tokens_total:input": tokens[0],
        "tokens_total:output": tokens[1],
        "cost_usd_total": pytest.approx((2 * tokens[0] + 10 * tokens[1]) / 1e6),
    }
    assert (after["workers"], after["slots"], after["redis_max_memory_bytes"]) == (2, 8, 200 * 2**20)
    await run_pairwise(suite(2), **agents, comparators=["shorter"], settings=guarded.settings)
    assert metrics(guarded.settings)["traces_total:produced"] == after["traces_total:produced"] + 4


async def test_commands_that_are_sent_twice_count_once(unstaffed):
    async with await submit(*sources(1), comparators=["shorter"], settings=unstaffed) as run:
        with closing(Connection(unstaffed)) as redis:
            record, ledger = RunRecord(redis, run.id), Ledger(redis, run.id)
            lease = Lease(record.state().generation, 0, "token")
            ledger.claim(lease)
            writes = [charge(ledger, 0, Spend(calls=1, input_tokens=7)), count_rate_limited(ledger)]
            for _ in range(2):
                ledger.settle(lease, record.spec(), Outcome(Unit(0, 0), Mark.B, PairFacts(0, "t0")), writes)
            ledger.sweep()
        assert (await run.status()).usage.input_tokens == 7
    found = metrics(unstaffed)
    names = ("cases_total:b", "model_calls_total", "rate_limited_calls_total", "tokens_total:input")
    assert [found[name] for name in names] == [1, 1, 1, 7]
    assert (found["outstanding_cases"], found["slots_wanted"]) == (0, 1)  # Its wave has yet to close.


async def test_demand_is_all_the_outstanding_work_up_to_each_runs_cap(unstaffed):
    agents = {"variant_a": part("terse"), "variant_b": part("thorough")}
    large = await submit(*sources(600), comparators=["shorter", "faster"], settings=unstaffed)
    capped = await submit_suite(suite(10), **agents, comparators=["shorter"], concurrency=5, settings=unstaffed)
    found = metrics(unstaffed)
    assert (found["outstanding_cases"], found["outstanding_traces"], found["slots_wanted"]) == (1210, 20, 1205)
    assert (found["workers"], found["runs:waiting_for_workers"]) == (0, 2)
    for run in (large, capped):
        await run.cancel()
        await run.close()
    assert metrics(unstaffed)["slots_wanted"] == 0


@pytest.mark.parametrize(("travelling", "wanted"), [([], 0), (["shorter"], 6)])
async def test_work_that_needs_its_controller_holds_no_worker_up(unstaffed, tmp_path, travelling, wanted):
    live = Longer(trouble={"*": "hang"}, journal=tmp_path / "journal")
    running = asyncio.ensure_future(
        evaluate_pairwise(*sources(6), comparators=[live, *travelling], store_dir=None, settings=unstaffed)
    )
    await until(lambda: started(live.journal) and metrics(unstaffed)["slots_wanted"] == wanted)
    assert metrics(unstaffed)["outstanding_cases"] == 6 + wanted
    running.cancel()
    await asyncio.wait([running])
    assert metrics(unstaffed)["slots_wanted"] == 0


def test_the_example_alerts_fire_when_they_should():
    command = [program("promtool"), "test", "rules", ROOT / "deploy/prometheus/alerts_test.yml"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_alerts_and_the_docs_name_the_metrics_that_exist(unstaffed):
    exported = {"pairwise_" + name.partition(":")[0] for name in metrics(unstaffed)}
    alerts, docs = (
        set(re.findall(r"\bpairwise_[a-z_]+", (ROOT / path).read_text()))
        for path in ("deploy/prometheus/alerts.yml", "docs/how-to/monitoring.md")
    )
    assert alerts < exported == docs
