"""A case for each row of the table of what providers do."""

import json
import re

import genai_prices
import pytest
from ag2.config import OpenAIResponsesConfig

from pairwise_workers import evaluate_pairwise, pairwise_judge
from pairwise_workers.llm.behaviours import BEHAVIOURS
from pairwise_workers.llm.faults import ProviderError, diagnose
from pairwise_workers.llm.transport import LARGEST_REPLY
from tests.providers.replies import AT_ONCE, TIE, completion, error, first_then, outcome_of, response
from tests.support.provider import Raw, verdict
from tests.support.samples import sources

DRAFT = verdict("first")
AGAIN, CASE, RUN = ("verdict: tie", 2), ("provider_error: ", 1), ("run: ", 1)
CUT_OFF, REFUSAL, READ = ("no_verdict: .*cut off", 1), ("no_verdict: .*refusal", 1), ("verdict: tie", 1)


def google(status, message, *details):
    return Raw(status, [{"error": {"code": status, "message": message, "details": list(details)}}])


def wrapped(raw):
    return error(400, "Provider returned error", code=400, metadata={"raw": json.dumps({"error": {"message": raw}})})


# The row; the first reply, after which all are ties; what comes of it, and in how many calls.
REPLIES = [
    ("proxy wants a login", Raw(407, b"Proxy Authentication Required"), ("run: .*HTTPS_PROXY", 1)),
    ("larger than a minute's tokens", error(429, "Request too large for gpt-4o: Limit 30000, Requested 36278."), CASE),
    ("dearer than the budget in flight", error(402, "Too dear.", {}, code="weight_exceeds_budget"), CASE),
    ("prompt blocked", error(403, "Request blocked: prompt injection patterns detected", {}), CASE),
    ("prompt blocked", error(403, "Your input was flagged: invalid api key", {}), CASE),
    ("budget in flight is full", error(402, "Full.", metadata={"limit_source": "openrouter_in_flight_budget"}), AGAIN),
    ("service quota", error(400, "Over the quota.", type="ServiceQuotaExceededException"), AGAIN),
    ("no flex capacity", error(498, "No capacity.", code="capacity_exceeded"), AGAIN),
    ("model failed", error(424, "The model failed."), AGAIN),
    ("account is empty", error(429, "You exceeded your current quota.", code="insufficient_quota"), RUN),
    ("balance is empty", error(429, "Your account is suspended due to insufficient balance."), RUN),
    ("wrong model", error(400, "Invalid model output: no JSON."), CASE),
    ("gateway's budget is spent", error(422, "Over.", type="budget_exceeded"), RUN),
    ("gateway's budget is spent", error(429, "Budget has been exceeded! Current cost: 26, Max budget: 25"), RUN),
    ("day's quota is spent", google(429, "Over.", {"violations": [{"quotaId": "RequestsPerDayPerProject"}]}), RUN),
    ("wrong key", google(400, "Please renew it.", {"reason": "API_KEY_INVALID"}), RUN),
    ("wrong model", Raw(400, {"message": "The provided model identifier is invalid."}), RUN),
    ("model needs an inference profile", error(400, "Invocation with on-demand throughput isn't supported."), RUN),
    ("not logged in", Raw(401, b"<html>No.</html>"), RUN),
    ("not allowed, or not there", Raw(403, b"<html>The firewall stopped this.</html>"), ("provider_error: ", 2)),
    ("not allowed, or not there", error(404, "No endpoint takes images.", {}), ("provider_error: ", 2)),
    ("not allowed, or not there", error(402, "Come back soon."), AGAIN),
    ("rate limit", error(429, "Slow down."), AGAIN),
    ("server's trouble", error(529, "Overloaded."), AGAIN),
    ("bad request", Raw(422, {"detail": [{"msg": "Too long."}]}), ("provider_error: .*Too long", 1)),
    ("cut off", completion(DRAFT, "model_length"), CUT_OFF),
    ("refused", completion(DRAFT, "guardrail_intervened"), REFUSAL),
    ("blocked", completion(DRAFT, "RECITATION"), REFUSAL),
    ("refused", completion(DRAFT, "content_filter: PROHIBITED_CONTENT"), REFUSAL),
    ("sensitive", completion(DRAFT, "sensitive"), REFUSAL),
    ("failed midway", completion(DRAFT, "error"), AGAIN),
    ("failed midway", completion(DRAFT, "cancelled"), AGAIN),
    ("aborted", completion(DRAFT, "abort"), AGAIN),
    ("error of some kind", completion(DRAFT, "network_error"), AGAIN),
    ("error under a 200", completion(choices=[]), AGAIN),
    ("error under a 200", Raw(200, b'{"choices": [{"mess', AT_ONCE), AGAIN),
    ("error under a 200", Raw(200, b"<html>Back soon.</html>", AT_ONCE | {"Content-Type": "text/html"}), AGAIN),
    ("out of resources", completion(DRAFT, "insufficient_system_resource"), AGAIN),
    ("never matched the schema", completion(DRAFT, "schema_enforcement_failed"), AGAIN),
    ("error under a 200", error(200, "Too long.", code=400), ("provider_error: .*HTTP 400: Too long", 1)),
    ("error under a 200", error(200, "Too long.", code="context_length_exceeded"), CASE),
    ("error under a 200", error(200, "No such key.", code="401"), RUN),
    ("error under a 200", error(200, "Upstream is down.", code=502), AGAIN),
    ("error under a 200", completion(error={"message": "", "code": None}), READ),
    ("error in a list", Raw(200, [{"error": {"code": 400, "message": "Too long."}}]), CASE),
    ("error in a choice", completion(DRAFT, "error", choice={"error": {"code": 502, "message": "Lost."}}), AGAIN),
    ("error in a choice", completion(DRAFT, "error", choice={"error": {"code": 400, "message": "Bad."}}), CASE),
    ("cause is wrapped", wrapped("At most 1 image."), ("provider_error: .*At most 1 image", 1)),
    ("cause is wrapped", wrapped("Invalid API key."), ("provider_error: ", 2)),
    ("JSON comes as thinking", completion("", said={"reasoning_content": TIE}), READ),
    ("JSON comes as thinking", completion(TIE, said={"reasoning_content": DRAFT}), READ),
    ("JSON comes as thinking", completion("", said={"reasoning_content": f"{DRAFT} Or?"}), ("no_verdict: .*empty", 1)),
    ("JSON comes as reasoning", completion(None, said={"reasoning": TIE}), READ),
]

# The row; what the model refuses; its complaint.
QUIRKS = [
    ("no temperature", "temperature", error(400, "Unsupported value: 'temperature' does not support 0.")),
    ("no schema", "response_format", wrapped("Invalid schema for response_format 'Verdict'.")),
    ("max_tokens is spelled otherwise", '"max_tokens"', error(400, "Not 'max_tokens'. Use 'max_completion_tokens'.")),
    ("no cache options", "prompt_cache_options", error(400, "Unknown parameter: 'prompt_cache_options'.")),
    ("no system role", '"system"', Raw(400, {"object": "error", "message": "System role not supported"})),
    ("no system role", '"system"', error(500, "System role not supported")),
    ("no system role", '"system"', error(400, "Developer instruction is not enabled for models/gemma-3")),
    ("no system role", '"system"', error(400, "'messages[0].role' does not support 'system' with this model.")),
]

# The row; the reply; what the price table is to be asked.
BILLS = [
    ("reasoning is counted apart", completion(usage={"total_tokens": 1320}), {"output_tokens": 1020}),
    ("cache read", completion(usage={"prompt_tokens_details": {"cached_tokens": 200}}), {"cache_read_tokens": 200}),
    (
        "cache write",
        completion(usage={"prompt_tokens_details": {"cache_write_tokens": 99}}),
        {"cache_write_tokens": 99},
    ),
    ("cache write of a response", response(written=200), {"cache_write_tokens": 200}),
    ("cache read of a response", response(read=100), {"cache_read_tokens": 100}),
    (
        "cache read",
        completion(usage={"prompt_tokens_details": {"cached_tokens": 900}}),
        {"input_tokens": 1200, "cache_read_tokens": 900},
    ),
    (
        "reasoning, with no total",
        completion(usage={"total_tokens": None, "completion_tokens_details": {"reasoning_tokens": 500}}),
        {"output_tokens": 520},
    ),
    ("service tier", completion(service_tier="flex"), {"tier": "flex"}),
    ("service tier", completion(service_tier="priority"), {"tier": "priority"}),
]
CACHING_MODEL = "gpt-5.6-luna"
TESTED_APART = {"wrong URL", "untrusted certificate", "no AWS credentials or region", "cause and wait are in details"}
TESTED_APART |= {"cache read of a message", "cache write of a message", "fast mode"}


def test_every_row_has_a_case_and_a_source():
    assert {case[0] for case in (*REPLIES, *QUIRKS, *BILLS)} | TESTED_APART == BEHAVIOURS.keys()
    assert all(row.source for row in BEHAVIOURS.values())


async def test_each_reply_is_tried_again_fails_its_case_or_ends_the_run(provider, judge_of):
    judge, wrong = judge_of(provider.config()), []
    for row, reply, (expected, calls) in REPLIES:
        provider.script, provider.calls = first_then(reply), []
        outcome = await outcome_of(judge)
        if not re.match(expected, outcome) or len(provider.calls) != calls:
            wrong.append((row, outcome, len(provider.calls)))
    assert wrong == []


async def test_what_a_model_refuses_is_left_out_from_then_on(provider, judge_of):
    for number, (row, refused, complaint) in enumerate(QUIRKS):
        provider.script = lambda call, refused=refused, no=complaint: no if refused in json.dumps(call.body) else TIE
        settings = {"temperature": 0, "max_tokens": 99, "prompt_cache_options": {"mode": "explicit"}}
        judge, provider.calls = judge_of(provider.config(f"model-{number}", **settings)), []
        assert [await outcome_of(judge) for _ in "12"] == ["verdict: tie"] * 2, row
        assert [call.status == 200 for call in provider.calls] == [False, True, True], row
        assert all(text in json.dumps(provider.calls[-1].body) for text in ("Better?", "The question")), row


async def test_the_bill_is_the_providers(fleet, provider, judge_of):
    def config(number, reply):
        settings = {"base_url": provider.url, "user": str(number)}
        return (
            OpenAIResponsesConfig(CACHING_MODEL, **settings)
            if "output" in reply.body
            else provider.config(CACHING_MODEL, user=str(number))
        )

    provider.script = lambda call: BILLS[int(call.body["user"])][1]
    judges = [judge_of(config(number, reply), f"j{number}") for number, (_, reply, _) in enumerate(BILLS)]
    result = await evaluate_pairwise(*sources(1), comparators=judges, store_dir=None, settings=fleet.settings)
    for (row, _, asked), spend in zip(BILLS, result.usage.by_comparator.values(), strict=True):
        counts = {"input_tokens": 300, "output_tokens": 20} | asked
        context = {"service_tier": counts.pop("tier", "default")}
        price = genai_prices.calc_price(genai_prices.Usage(**counts), CACHING_MODEL, price_context=context)
        assert (spend.output_tokens, spend.cost_usd) == (
            counts["output_tokens"],
            pytest.approx(float(price.total_price)),
        ), row
    assert len({spend.cost_usd for spend in result.usage.by_comparator.values()}) == len(BILLS)
    assert all(call.body["prompt_cache_options"] == {"mode": "explicit"} for call in provider.calls)


async def test_a_model_that_writes_its_cache_for_nothing_is_asked_as_ever(provider, judge_of):
    await outcome_of(judge_of(provider.config("gpt-4o-mini")))
    assert "prompt_cache_options" not in provider.calls[0].body


@pytest.mark.parametrize(("code", "expected"), [("server_error", "verdict"), ("invalid_prompt", "provider_error")])
async def test_a_failed_response_goes_by_its_error(provider, code, expected):
    provider.script = first_then(response(DRAFT, status="failed", error={"code": code, "message": "No."}), response())
    config = OpenAIResponsesConfig("m", base_url=provider.url)
    outcome = await outcome_of(pairwise_judge(config, criterion="Better?", key="j", swap=False))
    assert outcome.startswith(expected) and "first" not in outcome


@pytest.mark.parametrize(("message", "seconds"), [("Over.", 58), ("Please retry in 58.9s.", 58.9)])
def test_a_wait_in_the_body_is_read(message, seconds):
    reply = google(
        429, message, {"@type": "type.googleapis.com/google.rpc.Help", "links": "x" * 3000}, {"retryDelay": "58s"}
    )
    assert diagnose(ProviderError.of(429, {}, reply.body)).wait == seconds


async def test_a_wait_in_the_body_is_kept_to(provider, judge_of):
    provider.script = first_then(google(429, "Over.", {"retryDelay": "2.01s"}))  # Longer than any first backoff.
    assert await outcome_of(judge_of(provider.config())) == "verdict: tie"
    assert provider.calls[1].at - provider.calls[0].at > 2.01


async def test_an_error_that_quotes_the_prompt_does_not_end_the_run(provider, judge_of):
    provider.script = lambda call: error(400, f"Cannot read: {call.prompt}") if "API key" in call.prompt else TIE
    for answer in ("It says: invalid API key.", "With that API key:\nmodel m not found"):
        assert (await outcome_of(judge_of(provider.config()), answer)).startswith("provider_error")


async def test_a_refusal_of_every_request_ends_the_run_after_one_more(provider, judge_of):
    provider.script = lambda call: error(403, "Not from your country.", {})
    assert re.match("run: .*your country", await outcome_of(judge_of(provider.config())))
    assert len(provider.calls) == 2 and "The question" not in provider.calls[1].prompt


@pytest.mark.parametrize(
    ("answer", "read", "expected"),
    [
        ("Some words of an answer. " * 3200, 2050, "provider_error: .*2,050 tokens.*context length"),
        ("Some words of an answer. " * 720, 2050, "provider_error"),
        ("x" * 80_000, 2050, "provider_error"),
        ("答案是这样的" * 3000, 2050, "provider_error"),
        ("Some words of an answer. " * 3200, 19_400, "verdict"),
        ("=" * 40_000 + " " * 40_000, 1200, "verdict"),
    ],
    ids=range(6),
)
async def test_a_prompt_that_the_server_cut_is_a_failure(provider, judge_of, answer, read, expected):
    provider.script = lambda call: completion(usage={"prompt_tokens": read})
    assert re.match(expected, await outcome_of(judge_of(provider.config()), answer))


async def test_an_endless_reply_is_refused_at_a_stated_limit(provider, judge_of):
    provider.script = lambda call: Raw(200, iter(lambda: b" " * 2**20, None), AT_ONCE)
    assert re.match(f"provider_error: .* {LARGEST_REPLY >> 20} MB", await outcome_of(judge_of(provider.config())))
    assert len(provider.calls) == 1
