import json
import logging

import pytest
from ag2.config import OpenAIConfig

from pairwise_workers import RunOptions, Settings, evaluate_pairwise, ref, run_pairwise, write_report
from pairwise_workers.llm.allowance import Allowance
from pairwise_workers.model.errors import InputError, RunRefusedError
from pairwise_workers.model.logs import Formatter
from tests.operating.rigs import API_KEY, FLOWER_LOGIN, SECRET, fetch
from tests.support.parts import part
from tests.support.provider import Error
from tests.support.samples import sources, suite
from tests.support.servers import until


def echoing(status):
    return lambda call: Error(status, f"You sent {call.headers.get('Authorization')}")


async def test_no_secret_shows_anywhere_even_when_the_provider_echoes_the_key(guarded, tmp_path, caplog):
    provider, options = guarded.provider, RunOptions(max_attempts=2, cache=False)
    common = {"store_dir": tmp_path, "settings": guarded.settings, "options": options}
    results = []
    for status in (400, 500):
        provider.script = echoing(status)
        comparators = [provider.judge(), ref("tests.operating.parts:Indiscreet")]
        results.append(await evaluate_pairwise(*sources(8), comparators=comparators, **common))
        assert sum("***" in failure.message for failure in results[-1].failures) == 16
    provider.script = echoing(400)
    agent = part("remote", url=provider.url, model="test-model")
    witness = [part("Witness")]
    results.append(await run_pairwise(suite(1), variant_a=agent, variant_b=agent, comparators=witness, **common))
    assert "Bearer ***" in results[-1].failures[0].message
    provider.script = echoing(401)
    with pytest.raises(RunRefusedError, match=r"Bearer \*\*\*") as refused:
        await evaluate_pairwise(*sources(1), comparators=[provider.judge()], **common)
    assert {call.headers["Authorization"] for call in provider.calls} == {f"Bearer {API_KEY}"}

    pages = ["/", "/runs", "/broker", "/metrics", "/api/workers?refresh=1", "/api/tasks", "/worker/plain@test"]
    places = {page: fetch(guarded.flower + page, FLOWER_LOGIN) for page in pages}
    assert {status for status, _ in places.values()} == {200}
    assert "task_serializer" in places["/api/workers?refresh=1"][1]
    guarded.admin.echo("the end of the traffic")
    await until(lambda: b"the end of the traffic" in guarded.traffic)
    for result in results:
        write_report(result, tmp_path / f"{result.run_id}.html")
    files = [*tmp_path.rglob("*"), *(guarded.server.folder / "appendonlydir").iterdir()]
    places |= {path: path.read_bytes() for path in files if path.is_file()}
    places |= {"logs": guarded.logs(), "own log": caplog.text, "error": refused.value, "MONITOR": guarded.traffic}
    assert all("Bearer ***" in str(places[name]) for name in ("logs", "MONITOR"))
    assert [name for name, content in places.items() if SECRET in str(content)] == []


async def test_every_log_line_is_json_and_those_of_a_case_name_it(guarded):
    comparators = [ref("tests.operating.parts:Indiscreet")]
    await evaluate_pairwise(
        *sources(12), comparators=comparators, store_dir=None, run_id="logged", settings=guarded.settings
    )
    logs = [(guarded.folder / f"{name}.log").read_text() for name in ("ours", "plain")]
    lines = [json.loads(line) for log in logs for line in log.splitlines() if line.startswith("{") or log is logs[0]]
    for logger in ("tests.operating.parts", "pairwise_workers.worker.slots"):
        named = [
            (line["task_id"], line["key"]) for line in lines if (line["logger"], line.get("run")) == (logger, "logged")
        ]
        assert sorted(named) == sorted((f"t{n}", "indiscreet") for n in range(12))


def test_a_task_id_cannot_break_a_line_of_the_text_log():
    record = logging.makeLogRecord({"msg": "Failed.", "levelname": "INFO", "run": "r", "task_id": "a b\nc", "key": "k"})
    assert Formatter(as_json=False).format(record).endswith(' INFO run=r task_id="a b\\nc" key=k Failed.')


async def test_workers_send_no_call_to_an_endpoint_that_is_not_allowed(guarded, provider):
    common = {"store_dir": None, "settings": guarded.settings}
    with pytest.raises(InputError, match="PAIRWISE_ALLOW_ENDPOINTS"):
        await evaluate_pairwise(*sources(1), comparators=[provider.judge()], **common)
    agents = {"variant_a": part("configured"), "variant_b": part("configured"), "comparators": ["shorter"]}
    with pytest.raises(InputError, match="PAIRWISE_ALLOW_ENDPOINTS"):
        await run_pairwise(suite(1), model_config=provider.config(), **agents, **common)
    guarded.provider.script = lambda call: "Hello."
    by_task = {"t0": guarded.provider.config(), "t1": provider.config()}
    result = await run_pairwise(suite(2), model_config=by_task, **agents, **common)
    assert [case.task_id for case in result.cases] == ["t0"]
    assert "PAIRWISE_ALLOW_ENDPOINTS" in result.failures[0].message
    assert provider.calls == []


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "https://llm.example/v1.other.example"},
        {"base_url": "https://llm.example/v1/../v2"},
        {"websocket_base_url": "wss://other.example"},
        {"base_url": "https://llm.example/v1", "default_headers": {"Host": "other.example"}},
    ],
)
def test_only_an_exact_endpoint_is_allowed(settings):
    allowed = Settings(allow_endpoints="https://llm.example/v1/, https://second.example").allow_endpoints
    Allowance(allowed).check_config(OpenAIConfig("m"))
    Allowance(allowed).check_config(OpenAIConfig("m", base_url="https://llm.example/v1"))
    with pytest.raises(InputError):
        Allowance(allowed).check_config(OpenAIConfig("m", **settings))
