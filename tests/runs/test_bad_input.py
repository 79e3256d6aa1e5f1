"""Bad input is refused before any work is paid for, with the cause and the cure."""

import pytest
from ag2 import Agent
from ag2.config import OpenAIConfig

from pairwise_workers import (
    InputError,
    RunOptions,
    RunRefusedError,
    Settings,
    attach,
    evaluate_pairwise,
    pairwise_judge,
    ref,
    run_pairwise,
    submit,
)
from tests.support import parts
from tests.support.parts import Longer, part
from tests.support.provider import Error, prefers_longer
from tests.support.samples import source, sources, suite
from tests.support.servers import free_port

KEYLESS = pairwise_judge(OpenAIConfig("gpt-4o-mini"), criterion="Better?", key="keyless")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"comparators": []}, "no comparators"),
        ({"comparators": "shorter"}, "takes a list"),
        ({"comparators": ["shorter", "shorter"]}, "have the key 'shorter'"),
        ({"comparators": ["shortest"]}, "Did you mean 'shorter'"),
        ({"comparators": [Longer]}, "Longer is not a comparator"),
        ({"comparators": ["exact-match"]}, "needs references"),
        ({"comparators": [ref("no.such.module:thing")]}, "Cannot import no.such.module:thing"),
        ({"comparators": [part("Longer", colour="red")]}, "Calling tests.support.parts:Longer failed"),
        ({"comparators": [ref("pairwise_workers:Shorter")]}, "Start it with --include pairwise_workers"),
        ({"comparators": [KEYLESS]}, "No worker can take this run.*Set OPENAI_API_KEY"),
        ({"comparators": [KEYLESS], "settings": Settings()}, "no API key for gpt-4o-mini.*Set OPENAI_API_KEY"),
        ({"suite": suite(1) + suite(1)}, "t0"),
        ({"suite": "missing.jsonl"}, "missing.jsonl"),
        ({"run_id": "../escape"}, "not a safe file name"),
        ({"run_id": ""}, "not a safe file name"),
        ({"store_dir": "/proc/no/such/place"}, "cannot be written"),
        ({"concurrency": "many"}, "whole number"),
        ({"source_a": "nowhere.jsonl"}, "nowhere.jsonl"),
        ({"source_a": [1, 2]}, "source_a is a list"),
        (
            {"source_a": source([("t0", "x"), ("t0", "y")]), "options": RunOptions(stop_early=True)},
            "one trace for each",
        ),
        ({"options": RunOptions(max_cost=1)}, "no known price"),
    ],
)
async def test_evaluate_pairwise_refuses(fleet, provider, arguments, message):
    a, b = sources(2)
    good = {"source_a": a, "source_b": b, "comparators": [provider.judge()], "store_dir": None, "run_id": "refused"}
    with pytest.raises(InputError, match=message):
        await evaluate_pairwise(**good | {"settings": fleet.settings} | arguments)
    assert not provider.calls and not fleet.state("refused")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"suite": [{"task_id": "mute", "inputs": {}}]}, "no input.*'mute'"),
        ({"variant_b": 42}, "Variant B is not a variant"),
        ({"variant_b": Agent("bare")}, "has no model"),
        ({"variant_b": part("configured")}, "has no model"),
        ({"variant_b": part("remote")}, "asks for 'model'.*pass its arguments in ref"),
        ({"variant_b": Agent("keyless", config=OpenAIConfig("gpt-4o-mini"))}, "Set OPENAI_API_KEY"),
        ({"model_config": "gpt-4o"}, "takes an AG2 model config"),
    ],
)
async def test_run_pairwise_refuses(provider, arguments, message):
    agent = parts.remote(provider.url, "m")
    with pytest.raises(InputError, match=message):
        await run_pairwise(
            **{"suite": suite(1), "variant_a": agent, "variant_b": agent, "comparators": ["shorter"]} | arguments
        )
    assert not provider.calls


async def test_a_ref_that_only_the_controller_can_import_is_refused(new_fleet, tmp_path, monkeypatch):
    fleet = new_fleet(include=["only_here", "tests.support.parts"])
    fleet.start_workers()
    (tmp_path / "only_here.py").write_text("from tests.support.parts import Longer\nmine = Longer()\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="No worker can take this run.*No module named 'only_here'"):
        await submit(*sources(2), comparators=[ref("only_here:mine")], settings=fleet.settings)


def test_a_worker_calls_nothing_that_an_included_module_merely_imported():
    with pytest.raises(InputError, match="is defined in pathlib"):
        part("Path").load(include=["tests.support.parts"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ref("no colon"), "package.module:name"),
        (lambda: ref("a:b", when=object()), "not plain data"),
        (lambda: ref("a:b", settings={"api_key": "sk-1"}), "looks like a secret"),
        (lambda: RunOptions(timout=3), "did you mean 'timeout'"),
        (lambda: RunOptions(rpm=0), "rpm"),
        (lambda: pairwise_judge("gpt-4o", criterion="Better?", key="k"), "needs an AG2 model config"),
        (lambda: pairwise_judge(OpenAIConfig("m"), criterion=" ", key="k"), "no criterion"),
    ],
)
def test_a_bad_part_is_refused_as_it_is_made(make, message):
    with pytest.raises(InputError, match=message):
        make()


async def test_an_unreachable_redis_is_named_without_its_password():
    port = free_port()
    settings = Settings(redis_url=f"redis://:hunter2hunter2@127.0.0.1:{port}/0")
    with pytest.raises(InputError, match=f"Cannot use Redis at 127.0.0.1:{port}.*PAIRWISE_REDIS_URL") as refusal:
        await evaluate_pairwise(*sources(1), comparators=["shorter"], store_dir=None, settings=settings)
    assert "hunter2" not in str(refusal.value)


async def test_with_no_redis_server_on_path_the_error_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt-get install redis-server"):
        await evaluate_pairwise(*sources(1), comparators=["shorter"], store_dir=None)


async def test_detaching_needs_a_fleet_and_parts_that_can_travel(fleet, provider):
    with pytest.raises(InputError, match="needs a fleet"):
        await submit(*sources(1), comparators=["shorter"])
    with pytest.raises(InputError, match=r"comparator 'longer'.*ref\("):
        await submit(*sources(1), comparators=[Longer()], settings=fleet.settings)
    own_key = pairwise_judge(provider.config(api_key="sk-own-key-123"), criterion="Better?", key="judge")
    with pytest.raises(InputError, match="its own api_key"):
        await submit(*sources(1), comparators=[own_key], settings=fleet.settings)
    with pytest.raises(InputError, match="no run 'unheard-of'"):
        await attach("unheard-of", settings=fleet.settings)


@pytest.mark.parametrize(
    "error",
    [
        Error(401, "Incorrect API key provided."),
        Error(404, "The model `test-model` does not exist.", "model_not_found"),
        Error(429, "You exceeded your current quota.", "insufficient_quota"),
        Error(400, "Your credit balance is too low to access the API."),
    ],
)
async def test_a_provider_that_refuses_the_run_ends_it_at_once_and_it_can_go_on_later(fleet, provider, error):
    provider.script = lambda call: error
    arguments = {"comparators": [provider.judge()], "store_dir": None, "concurrency": 2, "settings": fleet.settings}
    with pytest.raises(RunRefusedError, match=error.message) as refusal:
        await evaluate_pairwise(*sources(40), **arguments)
    ended = refusal.value.result
    assert (ended.status, ended.cases, ended.failures) == ("failed", (), ()) and len(provider.calls) <= 2

    provider.script = prefers_longer
    assert len((await evaluate_pairwise(*sources(40), **arguments, run_id=ended.run_id)).cases) == 40


async def test_a_variant_whose_key_is_refused_ends_the_run_and_loses_nothing(fleet, provider):
    provider.script = lambda call: Error(401, "Incorrect API key provided.")
    with pytest.raises(RunRefusedError, match="Incorrect API key") as refusal:
        await run_pairwise(
            suite(5),
            variant_a=part("terse"),
            variant_b=part("remote", url=provider.url, model="m"),
            comparators=["shorter"],
            settings=fleet.settings,
        )
    assert refusal.value.result.cases == ()


async def test_an_unknown_key_names_the_known_ones(fleet):
    result = await evaluate_pairwise(
        *sources(1), comparators=["shorter", "faster"], store_dir=None, settings=fleet.settings
    )
    with pytest.raises(KeyError, match="'shorter', 'faster'"):
        result.win_rate("longer")
