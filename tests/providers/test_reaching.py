"""Keys, Azure, proxies and certificates, and the Redis that a fleet needs."""

import copy
import re
import socketserver
import ssl
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from pairwise_workers import (
    InputError,
    Settings,
    evaluate_pairwise,
    key_from,
    pairwise_judge,
    prompt_variant,
    run_pairwise,
)
from pairwise_workers.llm.configs import cache_identity, to_spec
from pairwise_workers.llm.models import config_of
from tests.operating.rigs import certificate
from tests.providers.replies import TIE, outcome_of
from tests.support.provider import Error, Provider, prefers_longer
from tests.support.samples import sources, suite, write_answers
from tests.support.servers import pairwise

AZURE_KEY, TEAM_KEY = "azure-key-0123456789", "team-key-0123456789"
DEPLOYMENT = "/openai/deployments/judge"


@pytest.fixture(autouse=True)
def no_proxy_of_the_developers(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@contextmanager
def serving(reply_to):
    """A TCP server that sends `reply_to(data)` for whatever it gets. Yields its host and port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            while data := self.request.recv(65536):
                self.request.sendall(reply_to(data))

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield "{}:{}".format(*server.server_address)
    finally:
        server.shutdown()
        server.server_close()


async def test_workers_use_their_own_keys_and_only_those_that_their_operator_allows(new_fleet, provider, tmp_path):
    fleet = new_fleet(allow_keys=["TEAM"])
    fleet.start_workers(AZURE_OPENAI_API_KEY=AZURE_KEY, OPENAI_API_KEY="sk-not-for-these", TEAM=TEAM_KEY, OTHER="x" * 9)
    url = f"{provider.root}{DEPLOYMENT}/chat/completions?api-version=2024-10-21"
    flags = ("--judge-provider", "azure", "--judge-model", "judge", "--judge-url", url, "--criterion", "Better?")
    done = pairwise("compare", *write_answers(tmp_path, 1), *flags, cwd=tmp_path, env=fleet.env)
    assert done.returncode == 0, done.stderr
    assert [(call.url, call.headers["api-key"]) for call in provider.calls] == [(url, AZURE_KEY)] * 2

    def judge(variable):
        return pairwise_judge(provider.config(api_key=key_from(variable)), criterion="Better?", key="j")

    provider.calls.clear()
    provider.script = lambda call: Error(400, call.headers["Authorization"]) if call.answers[0] else call.body["model"]
    a, b = (prompt_variant(config_of("openai", name, provider.url, {"api_key_env": "TEAM"})) for name in "ab")
    common = {"store_dir": None, "settings": fleet.settings}
    result = await run_pairwise(suite(1), variant_a=a, variant_b=b, comparators=[judge("TEAM")], **common)
    assert [call.headers["Authorization"] for call in provider.calls] == [f"Bearer {TEAM_KEY}"] * 3
    assert "Bearer ***" in result.failures[0].message

    with pytest.raises(InputError, match="OTHER.*PAIRWISE_ALLOW_KEYS"):
        await evaluate_pairwise(*sources(1), comparators=[judge("OTHER")], **common)
    with pytest.raises(InputError, match="Set GROQ_API_KEY"):
        groq = pairwise_judge(config_of("groq", "m", None, {}), criterion="Better?", key="j")
        await evaluate_pairwise(*sources(1), comparators=[groq], **common)
    assert len(provider.calls) == 3


def test_a_named_key_travels_as_its_name_and_leaves_the_cache_alone(provider, monkeypatch):
    monkeypatch.setenv("TEAM", TEAM_KEY)
    config = provider.config(api_key=copy.deepcopy(key_from("TEAM")))
    assert config.api_key == TEAM_KEY and TEAM_KEY not in repr(config) + to_spec(config).model_dump_json()
    assert cache_identity(config) == cache_identity(provider.config())
    for key in ("sk-proj-abc", "gsk_" + "aB3" * 16):
        with pytest.raises(InputError, match="the name, and not the key") as refusal:
            key_from(key)
        assert key not in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "path", "sent_to", "header"),
    [
        (AZURE_KEY, f"{DEPLOYMENT}?api-version=1", f"{DEPLOYMENT}/chat/completions?api-version=1", AZURE_KEY),
        ("eyJ-an-entra-token", "/openai/v1/", "/openai/v1/chat/completions", None),
    ],
)
async def test_azure_gets_its_query_last_and_its_key_in_a_header(
    provider, judge_of, monkeypatch, key, path, sent_to, header
):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", key)
    assert "verdict" in await outcome_of(judge_of(config_of("azure", "judge", provider.root + path, {})))
    (call,) = provider.calls
    assert (call.url, call.headers.get("api-key")) == (provider.root + sent_to, header)
    assert call.headers["Authorization"] == f"Bearer {key}"


def test_an_azure_resource_is_named_by_a_flag_or_by_its_variable(monkeypatch):
    with pytest.raises(InputError, match="AZURE_OPENAI_ENDPOINT"):
        config_of("azure", "judge", None, {})
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://team.openai.azure.com/")
    assert config_of("azure", "judge", None, {}).base_url == "https://team.openai.azure.com/openai/v1"


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", ""), ("ALL_PROXY", "http://")])
async def test_a_call_goes_through_the_environments_proxy(provider, judge_of, monkeypatch, variable, scheme):
    provider.script = lambda call: TIE
    monkeypatch.setenv(variable, scheme + urlsplit(provider.url).netloc)  # It answers a proxy's requests too.
    with serving(lambda data: b"HTTP/1.1 401 Not through the proxy\r\nContent-Length: 0\r\n\r\n") as behind:
        config = config_of("openai", "m", f"http://{behind}{urlsplit(provider.url).path}", {})
        assert await outcome_of(judge_of(config)) == "verdict: tie"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert re.match("run: .*401", await outcome_of(judge_of(config)))


async def test_a_proxy_that_refuses_a_tunnel_ends_the_run_and_shows_no_password(judge_of, monkeypatch):
    with serving(lambda data: b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy}")
        outcome = await outcome_of(judge_of(config_of("openai", "m", f"https://{proxy}/v1", {})))
    assert re.match("run: .*407.*HTTPS_PROXY", outcome) and "hunter2" not in outcome


@pytest.fixture(scope="module")
def private_authority(tmp_path_factory):
    files, _ = certificate(tmp_path_factory.mktemp("tls"))
    pem, key = files["tls-cert-file"], files["tls-key-file"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    provider = Provider(prefers_longer, tls=context)
    yield provider, pem
    provider.close()


async def test_an_untrusted_certificate_ends_the_run_until_ssl_cert_file_names_it(
    private_authority, judge_of, monkeypatch
):
    provider, pem = private_authority
    assert re.match("run: .*certificate verify failed.*SSL_CERT_FILE", await outcome_of(judge_of(provider.config())))
    monkeypatch.setenv("SSL_CERT_FILE", f"{pem}.absent")
    assert re.match("run: SSL_CERT_FILE names", await outcome_of(judge_of(provider.config())))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert (await outcome_of(judge_of(provider.config()))).startswith("verdict")


async def test_a_redis_that_refuses_undeclared_keys_is_named_at_submission():
    def dragonfly(data):
        if b"EVAL" in data:
            return b"-ERR script tried accessing undeclared key, key: pairwise:runs\r\n"
        return b"$0\r\n\r\n" if b"\r\nINFO\r\n" in data else b"+OK\r\n" * data.count(b"*")

    with serving(dragonfly) as address, pytest.raises(InputError, match="undeclared key.*single Redis or Valkey"):
        settings = Settings(redis_url=f"redis://{address}/0")
        await evaluate_pairwise(*sources(1), comparators=["shorter"], store_dir=None, settings=settings)
