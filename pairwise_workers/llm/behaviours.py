"""What providers do: one row for each behaviour, with where it was read. `tests/providers` has a case for each row.

A row's effect says what its sign is:

    Remedy   a pattern for an error, written as "<status> <message>", with the status 0 if no reply came.
             The first row that matches decides
    Quirk    a pattern for an error's message
    Ending   a pattern for a whole finish reason, up to any colon
    Part     a path in a reply's JSON. The first one that holds something is used
"""

import re
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple, get_args


class Remedy(Enum):
    RETRY = auto()
    SLOW_DOWN = auto()
    """Retry, and tell the fleet's quota."""
    END_RUN = auto()
    """The key, the model or the account is wrong, so every other call would fail too."""
    GIVE_UP = auto()
    """The provider refuses this one request."""


Quirk = Literal["temperature", "response_format", "max_tokens", "prompt_cache_options", "system"]
"""A part of a request that a model refuses, and that the request can do without or spell another way."""


class Ending(Enum):
    CUT_OFF = auto()
    REFUSED = auto()
    BROKEN = auto()
    """Whatever the reply holds is discarded, and the request is sent again."""


class Part(Enum):
    ERROR = auto()
    CAUSE = auto()
    """Within an error."""
    TOTAL_TOKENS = auto()
    REASONING_TOKENS = auto()
    CACHE_READ = auto()
    CACHE_WRITE = auto()
    TIER = auto()
    THINKING = auto()


class Behaviour(NamedTuple):
    effect: Remedy | Quirk | Ending | Part
    sign: str
    source: str
    doubtful: bool = False
    """The error may be this request's or the account's. Only whether another request succeeds can tell."""


_OPENROUTER = "openrouter.ai/docs/api/reference/errors-and-debugging"
_OPENROUTER_DIGEST = "developersdigest.tech/errors/api/openrouter"
_OPENAI_SDK = "the openai package, types/"
_ANTHROPIC_USAGE = "the anthropic package, types/usage.py"
_BEDROCK_SDK = "the botocore package, data/bedrock-runtime"
_ZAI = "github.com/promptfoo/promptfoo/pull/9905"
_HTTP = "HTTP's own meaning of the status"

BEHAVIOURS: dict[str, Behaviour] = {
    # The way to the provider.
    "untrusted certificate": Behaviour(Remedy.END_RUN, r"^0 .*certificate.verify.failed", "Python's ssl module"),
    "proxy wants a login": Behaviour(Remedy.END_RUN, r"^407 |^0 .*(\b407 Proxy|proxy.*\b407\b(?!/))", _HTTP),
    "wrong URL": Behaviour(Remedy.END_RUN, r"^404 .*(it redirects to|is not a URL)", "transport.py, beside this file"),
    "no AWS credentials or region": Behaviour(
        Remedy.END_RUN, r"^0 No(Credentials|Region)Error", "the botocore package, exceptions.py"
    ),
    # One request's errors that have the status of an account's.
    "larger than a minute's tokens": Behaviour(
        Remedy.GIVE_UP, r"^429 .*request too large", "github.com/Aider-AI/aider/issues/1880"
    ),
    "dearer than the budget in flight": Behaviour(Remedy.GIVE_UP, r"^402 .*weight_exceeds_budget", _OPENROUTER_DIGEST),
    "prompt blocked": Behaviour(
        Remedy.GIVE_UP,
        r"^40[03] .*(moderation|flagged|content[ _]policy|prompt injection)",
        "kerlig.com/help/open-router/troubleshooting",
    ),
    # Passing trouble that has the status of a lasting one.
    "budget in flight is full": Behaviour(Remedy.SLOW_DOWN, r"^402 .*in_flight_budget", _OPENROUTER_DIGEST),
    "service quota": Behaviour(Remedy.SLOW_DOWN, r"^400 .*ServiceQuotaExceededException", _BEDROCK_SDK),
    "no flex capacity": Behaviour(Remedy.RETRY, r"^498 ", "console.groq.com/docs/flex-processing"),
    "model failed": Behaviour(Remedy.RETRY, r"^424 ", _BEDROCK_SDK),
    # An account's errors that have the status of one request's, or of a rate limit.
    "account is empty": Behaviour(
        Remedy.END_RUN,
        r"^4.*(insufficient_quota|billing_(error|not_active|hard_limit)|credit balance is too low|API usage limits)",
        "the anthropic package, types/shared/billing_error.py",
    ),
    "balance is empty": Behaviour(
        Remedy.END_RUN,
        r"^4.*(insufficient.balance|exceeded_current_quota_error)",
        "github.com/continuedev/continue/issues/11443",
    ),
    "gateway's budget is spent": Behaviour(
        Remedy.END_RUN,
        r"^4.*(budget_exceeded|budget (has been|limit) exceeded|exceeded ?budget)",
        "github.com/BerriAI/litellm/issues/14144",
    ),
    "day's quota is spent": Behaviour(Remedy.END_RUN, r"^429 .*quotaId\W+\w+PerDay", "github.com/dcdpr/jp/pull/1061"),
    "wrong key": Behaviour(
        Remedy.END_RUN,
        r"^4.*(API_KEY_INVALID|API key (not valid|expired)|(invalid|incorrect)[ _]api[ _]key)",
        "github.com/continuedev/continue/issues/11336",
    ),
    "wrong model": Behaviour(
        Remedy.END_RUN,
        r"^4.*(model_not_found|(invalid|unknown) model\b(?! (in|out)put| response)|not a valid model"
        r"|\bmodel \S+ (does not exist|not found)|model identifier is invalid)",
        "github.com/GoogleCloudPlatform/kubectl-ai/issues/515",
    ),
    "model needs an inference profile": Behaviour(
        Remedy.END_RUN, r"^400 .*on-demand throughput", "github.com/mlcommons/modelbench/issues/1654"
    ),
    # What is left goes by its status.
    "not logged in": Behaviour(Remedy.END_RUN, r"^401 ", _HTTP),
    "not allowed, or not there": Behaviour(Remedy.END_RUN, r"^40[2-5] ", _HTTP, doubtful=True),
    "rate limit": Behaviour(Remedy.SLOW_DOWN, r"^429 ", _HTTP),
    "server's trouble": Behaviour(Remedy.RETRY, r"^(408|409|5\d\d) ", _HTTP),
    "bad request": Behaviour(Remedy.GIVE_UP, r"^4", _HTTP),
    # Parts of a request that some models refuse.
    "no temperature": Behaviour("temperature", r"temperature", "the ag2 package, config/anthropic/config.py"),
    "no schema": Behaviour(
        "response_format",
        r"response.format|json.schema|structured.output|output.(config|format)",
        "github.com/prism-php/prism/pull/813",
    ),
    "max_tokens is spelled otherwise": Behaviour(
        "max_tokens", r"max_tokens.*max_completion_tokens", f"{_OPENAI_SDK}chat/completion_create_params.py"
    ),
    "no cache options": Behaviour(
        "prompt_cache_options", r"prompt_cache_options", "the ag2 package, config/openai/config.py"
    ),
    "no system role": Behaviour(
        "system",
        r"\b(system|developer)\W{1,3}(role|message|prompt|instruction)s?\b"
        r".{0,20}\b(not|un) ?(supported|enabled|allowed)"
        r"|(n.t|not|un) ?support\w*\W+(\w+\W+){0,3}system\b|roles must alternate",
        "github.com/vllm-project/vllm/pull/2964",
    ),
    # How a reply ends.
    "cut off": Behaviour(
        Ending.CUT_OFF,
        r"(model_)?length|max_(output_)?tokens|incomplete|model_context_window_exceeded",
        "the anthropic package, types/stop_reason.py",
    ),
    "refused": Behaviour(Ending.REFUSED, r"refusal|content_filter(ed)?|guardrail_intervened", _BEDROCK_SDK),
    "blocked": Behaviour(
        Ending.REFUSED, r"safety|prohibited_content|recitation|blocklist|spii", "the google-genai package, types.py"
    ),
    "sensitive": Behaviour(Ending.REFUSED, r"sensitive", _ZAI),
    "failed midway": Behaviour(
        Ending.BROKEN, r"error|failed|cancell?ed|in_progress|queued", f"{_OPENAI_SDK}responses/response_status.py"
    ),
    "aborted": Behaviour(Ending.BROKEN, r"abort(ed)?", "github.com/vllm-project/vllm/issues/57082"),
    "error of some kind": Behaviour(Ending.BROKEN, r"\w+_error", _ZAI),
    "out of resources": Behaviour(
        Ending.BROKEN, r"insufficient_system_resource", "docs.rs/crate/ds-api, a client of DeepSeek"
    ),
    "never matched the schema": Behaviour(
        Ending.BROKEN,
        r"schema_enforcement_failed",
        "platform.claude.com/docs/en/build-with-claude/structured-outputs/output-that-never-matches",
    ),
    # Where a reply says it.
    "error under a 200": Behaviour(Part.ERROR, "error", f"{_OPENAI_SDK}responses/response_error.py"),
    "error in a list": Behaviour(Part.ERROR, "0.error", "github.com/google-gemini/gemini-cli/issues/6454"),
    "error in a choice": Behaviour(Part.ERROR, "choices.0.error", _OPENROUTER),
    "cause is wrapped": Behaviour(Part.CAUSE, "metadata.raw", "github.com/open-webui/computer/issues/293"),
    "cause and wait are in details": Behaviour(Part.CAUSE, "details", "github.com/googleapis/python-genai/pull/2114"),
    "reasoning is counted apart": Behaviour(
        Part.TOTAL_TOKENS, "usage.total_tokens", "github.com/UKGovernmentBEIS/inspect_ai/issues/5528"
    ),
    "reasoning, with no total": Behaviour(
        Part.REASONING_TOKENS, "usage.completion_tokens_details.reasoning_tokens", f"{_OPENAI_SDK}completion_usage.py"
    ),
    "cache read of a response": Behaviour(
        Part.CACHE_READ, "usage.input_tokens_details.cached_tokens", f"{_OPENAI_SDK}responses/response_usage.py"
    ),
    "cache read of a message": Behaviour(Part.CACHE_READ, "usage.cache_read_input_tokens", _ANTHROPIC_USAGE),
    "cache write of a message": Behaviour(Part.CACHE_WRITE, "usage.cache_creation_input_tokens", _ANTHROPIC_USAGE),
    "fast mode": Behaviour(Part.TIER, "usage.speed", _ANTHROPIC_USAGE),
    "cache read": Behaviour(
        Part.CACHE_READ, "usage.prompt_tokens_details.cached_tokens", f"{_OPENAI_SDK}completion_usage.py"
    ),
    "cache write": Behaviour(
        Part.CACHE_WRITE, "usage.prompt_tokens_details.cache_write_tokens", f"{_OPENAI_SDK}completion_usage.py"
    ),
    "cache write of a response": Behaviour(
        Part.CACHE_WRITE, "usage.input_tokens_details.cache_write_tokens", f"{_OPENAI_SDK}responses/response_usage.py"
    ),
    "service tier": Behaviour(Part.TIER, "service_tier", f"{_OPENAI_SDK}chat/chat_completion.py"),
    "JSON comes as thinking": Behaviour(
        Part.THINKING,
        "choices.0.message.reasoning_content",
        "github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1698",
    ),
    "JSON comes as reasoning": Behaviour(
        Part.THINKING, "choices.0.message.reasoning", "the ag2 package, config/openai/openai_client.py"
    ),
}

QUIRKS: frozenset[Quirk] = frozenset(get_args(Quirk))


def matching_error(status: int, message: str) -> Behaviour | None:
    """The row that decides an error. Its effect is a `Remedy`."""
    rows = (row for row in BEHAVIOURS.values() if isinstance(row.effect, Remedy))
    return next((row for row in rows if matches(row, f"{status} {message}")), None)


def matches(row: Behaviour, text: str) -> bool:
    return re.search(row.sign, text, re.I | re.S) is not None


def quirks_named(message: str) -> set[Quirk]:
    return {row.effect for row in BEHAVIOURS.values() if isinstance(row.effect, str) and matches(row, message)}


@lru_cache(maxsize=64)
def ending_of(finish_reason: str | None) -> Ending | None:
    """None for a reply that ended as it should."""
    # Some SDKs give "FinishReason.SAFETY", and Gemini's OpenAI endpoint gives "content_filter: RECITATION".
    reason = (finish_reason or "").partition(":")[0].rpartition(".")[2]
    endings = ((row.effect, row.sign) for row in BEHAVIOURS.values() if isinstance(row.effect, Ending))
    return next((ending for ending, sign in endings if re.fullmatch(sign, reason, re.I)), None)


def part_of(document: Any, part: Part) -> Any:
    """None if the reply has no such part, or an empty one."""
    for path in _paths(part):
        found = document
        for step in path:
            if isinstance(step, int):
                found = found[step] if isinstance(found, list) and found else None
            else:
                found = found.get(step) if isinstance(found, dict) else None
            if not found:
                break
        else:
            return found
    return None


@cache
def _paths(part: Part) -> list[list[str | int]]:
    signs = (row.sign for row in BEHAVIOURS.values() if row.effect is part)
    return [[int(step) if step.isdigit() else step for step in sign.split(".")] for sign in signs]
