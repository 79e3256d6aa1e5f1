"""Every form of variant, from the command line and from Python."""

import json
import threading

import pytest
from ag2.config import OpenAIConfig
from ag2.eval import Trace
from ag2.events import ModelMessage, ModelResponse, ToolCallEvent
from ag2.testing import TestConfig
from openai.types.chat import ChatCompletion

from pairwise_workers import (
    InputError,
    RunOptions,
    RunRefusedError,
    function_variant,
    http_variant,
    load_result,
    pairwise_judge,
    prompt_variant,
    ref,
    run_pairwise,
    submit_suite,
)
from pairwise_workers.llm.endpoint import endpoint_of
from pairwise_workers.model.answers import answers
from pairwise_workers.results.stored import stored_pairs
from tests.support.provider import Error, Reply

SHORT, LONG = "tests.support.functions:short", "tests.support.functions:long"
PROMPTS = ("run", "questions.csv", "--variant-a", "old.txt", "--variant-b", "new.txt")


def pairs_of(result):
    return sorted((pair for _, pair in stored_pairs(result, range(result.n_pairs))), key=lambda pair: pair.index)


def judged(models):
    return "--judge-model", "judge", "--judge-url", models.url, "--criterion", "Which answer helps more?"


def test_two_prompts_are_compared_on_a_fleet_with_no_code(cli, models, folder):
    done = cli(
        *PROMPTS, "--model", "openai/gpt-4o-mini", "--model-url", models.url, *judged(models), "--run-id", "prompts"
    )
    assert done.returncode == 0 and "new (B) is better than old (A)" in done.stdout and "controller" not in done.stderr
    assert {
        "model": "gpt-4o-mini",
        "stream": False,
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Question 3?"}],
    } in models.asked()
    assert not any(
        "python" in call.headers["User-Agent"].lower() and "openai" in call.headers["User-Agent"].lower()
        for call in models.calls
    )
    result = load_result(folder / "runs/prompts.json")
    assert [spend.calls for spend in result.usage.by_variant.values()] == [8, 8] and result.usage.by_variant[
        "a"
    ].cost_usd > 0
    assert result.facts.inputs.provenance.variants["b"].prompt == "Be thorough, and kind."

    (folder / "new.txt").write_text("Edited.")
    again = cli(
        *PROMPTS, "--model", "openai/gpt-4o-mini", "--model-url", models.url, *judged(models), "--run-id", "prompts"
    )
    assert again.returncode == 2 and "not a result of these inputs" in again.stderr


def test_a_run_file_gives_each_variant_its_settings(cli, models, service, folder):
    (folder / "elsewhere").mkdir()
    (folder / "elsewhere/run.toml").write_text(f"""
        suite = "../questions.csv"
        comparator = "shorter"
        [variants.warm]
        model = "openai/m"
        url = "{models.url}"
        prompt = "../old.txt"
        temperature = 0.7
        template = "Q: {{input}}"
        [variants.live]
        url = "{service.url}"
        body = {{ query = "{{input}}", history = "{{messages}}", user = "id-{{task_id}}" }}
        answer = "data.replies[0]"
    """)
    service.script = lambda body: {"data": {"replies": ["Ok."]}, "answer": "not this"}
    done = cli("run", "--config", "elsewhere/run.toml")
    assert done.returncode == 0 and "live (B) is better than warm (A)" in done.stdout, done.stderr
    assert {(body["temperature"], body["messages"][1]["content"][:3]) for body in models.asked()} == {(0.7, "Q: ")}
    history = [{"role": "user", "content": "Question 2?"}]
    assert {"query": "Question 2?", "history": history, "user": "id-task-0002"} in service.bodies


def test_a_ranking_takes_any_mix_and_pays_for_each_answer_once(cli, models, service, folder):
    (folder / "given.csv").write_text(
        "question,answer\n" + "".join(f"Question {n}?,{'long ' * 20}\n" for n in range(8))
    )
    variants = ["old.txt", SHORT, service.url, "given.csv"]
    flags = "--suite", "questions.csv", "--model", "openai/m", "--model-url", models.url, "--comparator", "shorter"
    done = cli("rank", *variants, *flags, "--run-id", "mix", "--json")
    ranking = json.loads(done.stdout)
    order = [standing["variant"] for standing in ranking["leaderboards"]["shorter"]["standings"]]
    assert order == ["short", service.url.removeprefix("http://"), "old", "given"]
    assert (len(models.calls), len(service.bodies), ranking["usage"]["calls"]) == (8, 8, 8)

    more = cli("rank", "openai/other", *variants, *flags, "--run-id", "mix", "--baseline", "old")
    assert more.returncode == 0 and (len(models.calls), len(service.bodies)) == (16, 8)


def test_a_slip_names_the_cure(cli, folder):
    slips = [
        (("--variant-a", "openai:gpt-4o"), "write openai/gpt-4o"),
        (("--variant-a", "week1#b"), "as in runs/week1.json#b"),
        (("--variant-a", "Unsure? Then say so."), "put it in a file"),
        (("--variant-a", ""), "an empty text"),
        (("--variant-a", SHORT, "--model-url", "http://127.0.0.1:1/v1"), "use --judge-url"),
        (("--variant-a", "gone.txt"), "gone.txt does not exist"),
        (("--variant-a", "old.txt"), "Add --model"),
        (("--variant-a", "old.txt", "--model", "gpt-4o"), "such as openai/gpt-4o"),
        (("--variant-a", "gpt-4o-mini"), "as in openai/gpt-4o-mini. A variant is a prompt file"),
        (("--variant-a", "opnai/gpt-4o"), "The providers are"),
        (("--variant-a", "localhost:8000/ask"), "write http://localhost:8000/ask"),
        (("--variant-a", "app/agent.py"), "app.agent:name"),
        (("--variant-a", "json:decoder"), "neither an AG2 agent nor a function"),
        (("--variant-a", SHORT, "--model", "openai/m"), "no variant is one"),
        (("--variant-a", SHORT, "--prompt", "old.txt"), "none is one"),
        (("--variant-a", "tests.support.functions:in_language"), "asks for 'language'"),
        (("--variant-a", "questions.csv"), "no field that is known to hold the answer"),
    ]
    for arguments, complaint in slips:
        done = cli("run", "questions.csv", "--variant-b", LONG, "--comparator", "shorter", *arguments)
        assert done.returncode == 2 and complaint in done.stderr, arguments


def test_a_judge_may_be_named_with_its_provider(cli, models, monkeypatch):
    def estimated(model):
        done = cli(
            "compare", "a.jsonl", "b.jsonl", "--judge-model", model, "--criterion", "Best?", "--dry-run", "--json"
        )
        return json.loads(done.stdout)["usage"]["cost_usd"]

    def sent(model, **settings):
        judge = pairwise_judge(OpenAIConfig(model, **settings), criterion="Best?", key="k")
        return (
            judge.config.model,
            endpoint_of(judge.config).url,
            judge.column().arguments["config"]["settings"]["model"],
        )

    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert estimated("openai/gpt-4o") == estimated("gpt-4o") > 0
    assert sent("openai/gpt-4o") == ("gpt-4o", "https://api.openai.com/v1", "openai/gpt-4o")
    assert sent("groq/openai/x") == ("openai/x", "https://api.groq.com/openai/v1", "groq/openai/x")
    assert sent("groq/x", api_key="a key for OpenAI")[:2] == ("groq/x", "https://api.openai.com/v1")
    assert sent("openai/x", base_url=models.url) == ("openai/x", models.url, "openai/x")
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    unbuilt = "compare", "a.jsonl", "b.jsonl", "--judge-model", "azure/x", "--criterion", "Best?"
    assert "No worker can take this run" in (said := cli(*unbuilt).stderr) and "needs its resource's URL" in said
    monkeypatch.setenv("OPENAI_BASE_URL", models.url)
    assert sent("anthropic/x") == ("anthropic/x", models.url, "anthropic/x")


def test_a_file_that_reads_as_answers_is_answers_whatever_its_name(cli, folder):
    rows = (json.dumps({"question": f"Question {n}?", "answer": "No"}) for n in range(8))
    (folder / "saved.txt").write_text("\n".join(rows))
    (folder / "tricky.txt").write_text("Answer, briefly\nand well, please\n")
    done = cli("run", "questions.csv", "--variant-a", "saved.txt", "--variant-b", LONG, "--comparator", "shorter")
    assert "saved (A) is better than long (B)" in done.stdout, done.stderr
    assert (
        "Add --model"
        in cli(
            "run", "questions.csv", "--variant-a", "tricky.txt", "--variant-b", LONG, "--comparator", "shorter"
        ).stderr
    )


def test_new_settings_leave_a_criterions_name_alone(cli, models, folder):
    text = "".join(f'{name} = "Which is better?"\n' for name in ("prompt", "model", "best", "repeat", "variants"))
    (folder / "run.toml").write_text(f"[criterion]\n{text}")
    done = cli(
        "compare",
        "a.jsonl",
        "b.jsonl",
        "--config",
        "run.toml",
        "--judge-model",
        "m",
        "--judge-url",
        models.url,
        "--dry-run",
        "--json",
    )
    assert list(json.loads(done.stdout)["usage"]["by_comparator"]) == ["prompt", "model", "best", "repeat", "variants"]


COMPLETION = {
    **{"id": "1", "object": "chat.completion", "created": 0, "model": "m"},
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "42"}}],
    "usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7},
}
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}
RETURNS = {
    "text": "42",
    "number": 42,
    "wrapped": {"answer": "42", "sources": ["x"]},
    "response": ChatCompletion(**COMPLETION),
    "messages": [
        {"role": "user", "content": "An earlier question"},
        {"role": "assistant", "content": "An earlier answer"},
        {"role": "user", "content": "messages"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "42"},
        {"role": "assistant", "content": "42"},
    ],
    "trace": Trace(events=[ModelResponse(ModelMessage("42"))], exception=None, duration_ms=0),
}


async def test_what_a_function_may_return(fleet, tmp_path):
    def answer(question):
        if question == "crash":
            raise ValueError("out of ideas")
        odd = {"stream": iter(["4", "2"]), "none": None, "object": object()}
        return {**RETURNS, **odd}[question]

    asked = [*RETURNS, "stream", "crash", "none", "object"]
    suite = [{"id": question, "input": question, "reference": "42"} for question in asked]
    result = await run_pairwise(
        suite,
        variant_a=SHORT,
        variant_b=answer,
        comparators=["exact-match"],
        store_dir=tmp_path,
        settings=fleet.settings,
    )
    assert {case.task_id: case.winner for case in result.cases if case.winner != "tie"} == dict.fromkeys(asked[:7], "b")
    assert [(failure.task_id, failure.kind) for failure in result.failures] == [
        ("none", "no_answer"),
        ("object", "no_answer"),
    ]
    assert result.variant_errors["b"] == ["crash"]
    traces = {pair.task.task_id: pair.b for pair in pairs_of(result)}
    assert traces["response"].tokens.total == 7 and answers(traces["messages"]) == ["42"]
    assert [call.name for call in traces["messages"].events_of(ToolCallEvent)] == ["add"]


async def test_plain_functions_block_side_by_side_and_one_that_hangs_times_out(fleet):
    together, release = threading.Barrier(12), threading.Event()

    def blocking(question):
        if question == "hang":
            release.wait()
        together.wait(60)
        return "Done."

    suite = ["hang", *map(str, range(12))]
    result = await run_pairwise(
        suite,
        variant_a=SHORT,
        variant_b=blocking,
        comparators=["shorter"],
        concurrency=40,
        options=RunOptions(timeout=3),
        settings=fleet.settings,
    )
    together.abort()
    release.set()
    assert result.tally("shorter") == (12, 0, 0) and [failure.kind for failure in result.failures] == ["timeout"]


async def test_a_providers_error_inside_a_function_is_no_loss(fleet, provider):
    import openai

    provider.script = lambda call: (
        Error(429, headers={"retry-after-ms": "1"})
        if len(provider.calls) == 1
        else Error(400)
        if call.prompt == "bad"
        else "Hi"
    )
    client = openai.OpenAI(base_url=provider.url, api_key="none", max_retries=0)

    def ask(messages):
        return client.chat.completions.create(model="m", messages=messages)

    result = await run_pairwise(
        ["good", "bad"], variant_a=SHORT, variant_b=ask, comparators=["shorter"], settings=fleet.settings
    )
    assert result.tally("shorter") == (0, 1, 0) and [failure.kind for failure in result.failures] == ["provider_error"]


async def test_a_prompt_keeps_its_settings_and_is_billed_and_budgeted(fleet, provider):
    replies = {
        "refused": Error(400, "temperature is not supported"),
        "spent": Reply("", "length"),
        "cut": Reply("Hal", "length"),
    }
    provider.script = lambda call: replies.get(call.prompt, "A whole answer.")
    variant = prompt_variant(provider.config("m", temperature=0.3), system="Be good.")
    result = await run_pairwise(
        list(replies), variant_a=SHORT, variant_b=variant, comparators=["shorter"], settings=fleet.settings
    )
    assert [failure.kind for failure in result.failures] == ["provider_error", "no_answer"] and result.tally(
        "shorter"
    ) == (0, 1, 0)
    assert all(call.body["temperature"] == 0.3 for call in provider.calls)

    options = RunOptions(max_tokens=30)
    run = await submit_suite(
        [f"q{n}" for n in range(200)],
        variant_a=SHORT,
        variant_b=variant,
        comparators=["shorter"],
        concurrency=1,
        options=options,
        settings=fleet.settings,
    )
    assert (await run.result()).status == "budget_exhausted" and len(provider.calls) < 12


async def test_any_model_config_is_a_variant_and_a_prompt_takes_the_runs(fleet, models, folder):
    result = await run_pairwise(
        ["Hi"],
        variant_a=TestConfig("Scripted."),
        variant_b=folder / "old.txt",
        model_config=models.config(),
        comparators=["shorter"],
        store_dir=folder,
        settings=fleet.settings,
    )
    [pair] = pairs_of(result)
    assert (answers(pair.a), answers(pair.b)) == (["Scripted."], ["Be brief. > Hi"])
    with pytest.raises(InputError, match="system=Path"):
        prompt_variant("openai/m", system="old.txt")


async def test_an_endpoints_errors_are_a_providers(fleet, service, tmp_path):
    replies = {
        "text": "Ok",
        "completion": COMPLETION,
        "nested": {"data": {"reply": "Ok"}, "took": 3},
        "rejected": (422, {"detail": "too long"}),
        "error": {"error": "index is down"},
        "page": (200, "<html>Please log in</html>", {"Content-Type": "text/html"}),
        "down": (503, "down", {"Retry-After": "0"}),
    }
    once = {"busy": (429, "slow down", {"Retry-After": "0"}), "blip": (502, "bad gateway", {"Retry-After": "0"})}
    service.script = lambda body: once.pop(body["input"], None) or replies.get(body["input"], "Ok")
    suite = [{"id": question, "input": question} for question in [*replies, *once]]
    options = RunOptions(max_attempts=3, max_cost=1)
    result = await run_pairwise(
        suite, variant_a=SHORT, variant_b=service.url, comparators=["shorter"], options=options, settings=fleet.settings
    )
    assert [case.task_id for case in result.cases if case.winner == "b"] == [
        "text",
        "completion",
        "nested",
        "busy",
        "blip",
    ]
    assert {failure.task_id: failure.kind for failure in result.failures} == {
        **dict.fromkeys(("rejected", "error", "page"), "provider_error"),
        "down": "transient",
    }
    assert {"task_id": "text", "input": "text", "messages": [{"role": "user", "content": "text"}]} in service.bodies

    for reply in ((401, "who are you"), (307, "", {"Location": f"{service.url}/moved"})):
        service.script = lambda body, reply=reply: reply
        with pytest.raises(RunRefusedError, match="who are you|redirects"):
            await run_pairwise(
                suite, variant_a=SHORT, variant_b=f"{service.url}/old", comparators=["shorter"], settings=fleet.settings
            )


async def test_a_worker_sends_only_allowed_secrets_to_allowed_endpoints(new_fleet, service, tmp_path):
    fleet = new_fleet()
    fleet.env |= {
        "PAIRWISE_ALLOW_ENDPOINTS": service.url,
        "PAIRWISE_ALLOW_KEYS": "TEAM_PASS",
        "TEAM_PASS": "s3cr3t-value",
        "OTHER": "private",
    }
    fleet.start_workers(1)

    async def run(variant):
        return await run_pairwise(
            ["Hi"],
            variant_a=SHORT,
            variant_b=variant,
            comparators=["shorter"],
            store_dir=tmp_path / "runs",
            settings=fleet.settings,
        )

    with pytest.raises(InputError, match="PAIRWISE_ALLOW_ENDPOINTS"):
        await run(f"{service.url}/other")
    with pytest.raises(InputError, match="PAIRWISE_ALLOW_KEYS"):
        await run(http_variant(service.url, header_env={"Authorization": "OTHER"}))
    assert not service.bodies

    service.script = lambda body: (400, "bad request with s3cr3t-value")
    result = await run(http_variant(service.url, header_env={"Authorization": "TEAM_PASS"}))
    assert service.headers[0]["Authorization"] == "Bearer s3cr3t-value" and "***" in result.failures[0].message
    with pytest.raises(InputError, match="hold a secret"):
        await submit_suite(
            ["Hi"],
            variant_a=SHORT,
            variant_b=f"{service.url}?api_key=abcdefgh",
            comparators=["shorter"],
            settings=fleet.settings,
        )


async def test_a_function_variant_travels_by_its_ref_with_its_arguments(fleet, tmp_path):
    variant = function_variant(ref("tests.support.functions:in_language", tone="warm"), template="Please: {input}")
    run = await submit_suite(
        [{"input": "Hi", "language": "Danish"}],
        variant_a=SHORT,
        variant_b=variant,
        comparators=["shorter"],
        store_dir=tmp_path,
        settings=fleet.settings,
    )
    assert answers(pairs_of(await run.result())[0].b) == ["Danish/warm: Please: Hi"]


def test_models_that_share_a_prompt_go_by_their_own_names(cli, models, folder):
    variants = "--variant-a", "openai/large-one", "--variant-b", "openai/small", "--prompt", "old.txt"
    done = cli("run", "questions.csv", *variants, "--model-url", models.url, "--comparator", "shorter")
    assert "small (B) against large-one (A)" in done.stdout
    assert {body["messages"][0]["content"] for body in models.asked()} == {"Be brief."}
