"""Pairing, variants, live objects and failures."""

import asyncio
import os
import socket
import threading

import pytest
from ag2 import Agent
from ag2.eval import InMemoryTraceSource, PairwiseOutcome
from ag2.events import BaseEvent
from ag2.testing import TestConfig
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from pairwise_workers import RunOptions, evaluate_pairwise, load_result, run_pairwise
from pairwise_workers.variants import recording
from tests.support import parts
from tests.support.parts import Longer, part
from tests.support.samples import longer_wins, source, sources, suite, trace, winners


@pytest.fixture
def compare(fleet):
    return lambda *sides, **arguments: evaluate_pairwise(
        *sides, **{"store_dir": None, "settings": fleet.settings} | arguments
    )


async def test_ids_compare_as_text(compare):
    result = await compare(source([(0, "x"), (1, "xx")]), source([("1", "x"), (0.0, "xx")]), comparators=["shorter"])
    assert winners(result) == [("0", "a"), ("1", "b")]


async def test_no_pairs_is_an_empty_result_and_a_warning_with_ids_from_both_sides(compare, caplog):
    result = await compare(source({"left": "x"}), source({"right": "x"}), comparators=["shorter"])
    assert (result.n_pairs, result.cases, result.status) == (0, (), "complete")
    assert "'left'" in caplog.text and "'right'" in caplog.text


async def test_whatever_goes_wrong_in_a_comparator_is_a_failure_and_never_a_tie(compare, tmp_path):
    trouble = {"t0": "raise", "t1": "none", "t2": "nonsense", "t3": "exit"}
    result = await compare(*sources(5), comparators=[part("Longer", trouble=trouble), "shorter"], store_dir=tmp_path)
    assert winners(result, "longer") == [("t4", "b")]
    assert len(winners(result, "shorter")) == 5
    assert [(failure.task_id, failure.kind, failure.attempts) for failure in result.failures] == [
        ("t0", "error", 1),
        ("t1", "invalid_outcome", 1),
        ("t2", "invalid_outcome", 1),
        ("t3", "error", 1),
    ]
    assert load_result(tmp_path / f"{result.run_id}.json").to_dict() == result.to_dict()


async def test_a_trace_that_cannot_be_loaded_fails_its_own_cases_only(compare):
    class Damaged(InMemoryTraceSource):
        def __init__(self, whole):
            self.list, self._load = whole.list, whole.load

        async def load(self, ref):
            if ref.task_id == "t1":
                raise OSError("bad sector")
            if hiccups and ref.task_id == "t2":
                raise hiccups.pop()
            return await self._load(ref)

    a, b = sources(3)
    hiccups = [ConnectionResetError()]
    result = await compare(a, Damaged(b), comparators=["shorter", part("Longer")])
    assert [(f.task_id, f.key, f.kind) for f in result.failures] == [
        ("t1", "shorter", "unreadable_trace"),
        ("t1", "longer", "unreadable_trace"),
    ]
    assert "bad sector" in result.failures[0].message and len(result.cases) == 4


async def test_any_unicode_survives_the_trip(compare, tmp_path):
    odd = "\ud800 \x00 😀 \u202e"
    result = await compare(
        source({odd: odd}), source({odd: "x"}), comparators=[part("Witness")], store_dir=tmp_path, label=odd
    )
    assert (result.cases[0].task_id, result.label) == (odd, odd)
    assert load_result(tmp_path / f"{result.run_id}.json").cases == result.cases


async def test_live_objects_run_on_the_callers_loop_beside_the_fleet(compare, caplog):
    class Custom(BaseEvent):
        note: str

    class Local:
        key = "local"
        places, running, most = set(), 0, 0

        async def compare(self, *, task, trace_a, trace_b, reference_outputs):
            self.places.add((os.getpid(), threading.get_ident(), asyncio.get_running_loop()))
            self.running += 1
            self.most = max(self.most, self.running)
            await asyncio.sleep(0.1)
            self.running -= 1
            return PairwiseOutcome(winner="a", reasoning=trace_a.events_of(Custom)[0].note)

    caplog.set_level("INFO")
    local = Local()
    a = source({f"t{n}": trace("x", events=[Custom(note="mine")]) for n in range(20)})
    result = await compare(a, sources(20)[1], comparators=[local, part("Longer")])
    assert local.places == {(os.getpid(), threading.get_ident(), asyncio.get_running_loop())}
    assert local.most == 4
    assert [case.key for case in result.cases] == ["local", "longer"] * 20
    assert result.cases[0].reasoning == "mine"
    assert "comparator 'local': it is a live object (name it with ref(\"module:name\"))" in caplog.text


async def test_concurrency_caps_the_cases_in_flight_over_the_whole_fleet(compare, provider):
    provider.delay = 0.05
    await compare(*sources(30), comparators=[provider.judge()], concurrency=3)
    assert provider.most_in_flight == 3


async def test_embedded_runs_can_share_a_folder_at_once_and_leave_the_process_as_it_was(tmp_path, monkeypatch):
    import celery
    from celery.result import task_join_will_block

    monkeypatch.setenv("CELERY_BROKER_URL", "redis://127.0.0.1:1/0")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", "redis://127.0.0.1:1/0")
    app = celery.current_app._get_current_object()
    runs = [
        evaluate_pairwise(*sources(9), comparators=[Longer(delay=0.05), "shorter"], store_dir=tmp_path) for _ in "12"
    ]
    for result in await asyncio.gather(*runs):
        assert winners(result, "longer") == longer_wins(9)
    assert celery.current_app._get_current_object() is app
    assert (socket.getdefaulttimeout(), task_join_will_block()) == (None, False)


async def test_a_factory_is_called_once_a_task_with_that_tasks_config():
    received = []

    def factory(config=None):
        received.append(config)
        return Agent("made", config=config or TestConfig("a long default answer"))

    short = TestConfig("ok")
    result = await run_pairwise(
        suite(2), variant_a=factory, variant_b=parts.terse, comparators=[Longer()], model_config={"t1": short}
    )
    assert sorted(received, key=bool) == [None, short]
    assert winners(result) == [("t0", "a"), ("t1", "tie")]  # In t1 the config also overrides B's own.


async def test_model_configs_travel_to_the_workers_for_all_tasks_or_by_task(fleet, provider):
    provider.script = lambda call: call.body["model"]
    shared = {"variant_a": part("configured"), "variant_b": part("configured"), "settings": fleet.settings}
    await run_pairwise("One prompt", comparators=["shorter"], model_config=provider.config("all"), **shared)
    by_task = {"t0": provider.config("first"), "t1": provider.config("second")}
    await run_pairwise(suite(2), comparators=["shorter"], model_config=by_task, **shared)
    assert sorted({(call.body["model"], call.prompt) for call in provider.calls}) == [
        ("all", "One prompt"),
        ("first", "question 0"),
        ("second", "question 1"),
    ]


async def test_a_model_config_that_makes_two_models_the_same_is_warned_of(provider, caplog):
    a, b = parts.remote(provider.url, "old"), parts.remote(provider.url, "new")
    await run_pairwise("Hi", variant_a=a, variant_b=b, comparators=["shorter"], model_config=TestConfig("same"))
    assert "so both use the same" in caplog.text and not provider.calls


async def test_opentelemetry_settings_and_an_unsampled_span_cannot_empty_a_trace(monkeypatch):
    recording._provider.cache_clear()  # As in a process that starts with these variables.
    with TracerProvider(ALWAYS_OFF).get_tracer("caller").start_as_current_span("outer"):
        monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
        monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "5")
        result = await run_pairwise("Hi", variant_a=parts.terse, variant_b=parts.thorough, comparators=[Longer()])
    assert result.cases[0].detail == {"lengths": [len("Sunny."), len("It is sunny in Oslo.")]}
    assert os.environ["OTEL_SDK_DISABLED"] == "true"


async def test_a_run_stops_early_once_the_answer_is_certain_whatever_the_file_order(compare, provider):
    count = 2000  # B wins 45%, loses 25% and ties the rest, and the file is sorted with A's wins first.
    lengths = [1] * 500 + [3] * 900 + [2] * 600
    a, b = source({n: f"a{n}xx" for n in range(count)}), source({n: f"b{n}" + "x" * lengths[n] for n in range(count)})
    result = await compare(a, b, comparators=[provider.judge()], options=RunOptions(stop_early=True))
    assert (result.status, result.verdicts["judge"].decision) == ("stopped_early", "b")
    assert result.verdicts["judge"].n == result.facts.stopped_at
    assert len(provider.calls) < 2 * (result.facts.stopped_at + 200) < count
