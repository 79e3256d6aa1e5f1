"""Who gets in: the host, the origin, the login and labelling links."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from pairwise_workers import InputError
from pairwise_workers.results.files import write_json
from pairwise_workers.viewer.access import Access
from pairwise_workers.viewer.app import ROUTES
from tests.results.building import Made, result_of
from tests.support.servers import PAIRWISE, environment, start, wait_until
from tests.support.viewer import Page, viewing

LOGIN = ("team", "a long password")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    result_of("bbat", store_dir=folder, names=("old-prompt", "new-prompt"))
    return folder


@pytest.fixture(scope="module")
def viewer(folder):
    with viewing(folder) as client:
        yield client


@pytest.fixture(scope="module")
def locked(folder):
    with viewing(folder, login=":".join(LOGIN), url="https://evals.test") as client:
        yield client


@pytest.mark.parametrize("host", ["localhost", "localhost:9000", "127.0.0.1:80", "[::1]:7575", "LOCALHOST"])
def test_it_answers_to_the_names_of_loopback_on_any_port(viewer, host):
    assert viewer.get("/", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.test", "localhost.other.test", "127.0.0.1.other.test", "a@localhost", "localhost/x", "[", ""]
)
def test_a_foreign_host_is_refused(viewer, host):
    for path in ("/", "/static/viewer.css", viewer.store.links.create("made", "Ann")):
        response = viewer.get(path, headers={"Host": host})
        assert response.status_code in (400, 421) and "made" not in response.text


def test_the_host_of_its_url_is_its_own(locked):
    assert locked.get("/", headers={"Host": "evals.test"}, auth=LOGIN).status_code == 200
    assert locked.get("/", headers={"Host": "other.test"}, auth=LOGIN).status_code == 421


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"])
def test_a_proxy_that_rewrites_the_host_is_answered_only_with_a_login(viewer, locked, header):
    refused = viewer.get("/", headers={header: "elsewhere"})
    assert refused.status_code == 403 and "PAIRWISE_VIEW_LOGIN" in refused.text
    assert locked.get("/", headers={header: "elsewhere"}, auth=LOGIN).status_code == 200


def test_beyond_loopback_it_answers_to_the_address_that_it_was_reached_at():
    access = Access(address="0.0.0.0", login="a:b")
    assert access.knows_host("192.0.2.7:7575", "192.0.2.7")
    assert not access.knows_host("192.0.2.8:7575", "192.0.2.7") and not access.knows_host("other.test", "192.0.2.7")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_write_from_another_origin_is_refused(viewer, headers):
    assert viewer.post("/", headers=headers).status_code == 403
    assert viewer.post(viewer.store.links.create("made", "Ann"), headers=headers).status_code == 403


def test_a_write_from_its_own_page_reaches_the_page(viewer, locked):
    assert viewer.post("/", headers={"Origin": viewer.url, "Sec-Fetch-Site": "same-origin"}).status_code == 405
    assert locked.post("/", headers={"Origin": "https://evals.test"}, auth=LOGIN).status_code == 405


def test_every_response_forbids_inline_scripts_and_remote_content(viewer, locked):
    for response in (viewer.get("/"), viewer.get("/nothing"), locked.get("/"), viewer.get("/static/viewer.css")):
        policy = dict(rule.split(" ", 1) for rule in response.headers["content-security-policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert re.fullmatch(r"'sha256-\S+' 'self'", policy["script-src"]) and policy["img-src"] == "data: 'self'"
        assert response.headers["referrer-policy"] == "same-origin"


def test_with_a_login_every_page_needs_it(locked):
    for path in ("/", "/runs/made", "/runs/made/tasks/t0", "/nothing", "/label", "/static"):
        for auth in (None, ("team", "wrong"), ("other", LOGIN[1])):
            response = locked.get(path, auth=auth)
            assert response.status_code == 401 and "made" not in response.text
    assert locked.get("/", headers={"Authorization": "Basic é!".encode()}).status_code == 401
    assert "made" in locked.get("/", auth=LOGIN).text


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{min(route.methods)} {route.path}")
def test_every_route_is_behind_the_guards(locked, route):
    token = locked.store.links.create("made", "Ann").split("/")[2]
    path = route.path_format.format(run_id="made", ranking_id="made", task_id="t0", name="viewer.js", token=token)
    method = min(route.methods)
    assert locked.request(method, path, auth=LOGIN, headers={"Host": "other.test"}).status_code == 421
    assert locked.post(path, auth=LOGIN, headers={"Origin": "https://other.test"}).status_code == 403
    if not path.startswith(("/static/", "/label/")):
        for headers in ({}, {"Referer": f"{locked.url}/label/{token}/"}, {"Authorization": f"Bearer {token}"}):
            assert locked.request(method, path, headers=headers).status_code == 401
        assert path == "/" or locked.request(method, f"/label/{token}{path}").status_code == 404


def test_a_run_id_leads_to_no_file_outside_the_folder(tmp_path):
    result_of("b", store_dir=tmp_path, names=("outside-a", "outside-b"))
    (tmp_path / "store").mkdir()
    (tmp_path / "store/.hidden.json").write_bytes((tmp_path / "made.json").read_bytes())
    with viewing(tmp_path / "store") as viewer:
        for name in ("..%2fmade", "%2e%2e", ".hidden", "%00", "x" * 5_000):
            for path in (f"/runs/{name}", f"/runs/{name}/tasks/t0", f"/rankings/{name}", f"/runs/{name}/labels"):
                response = viewer.get(path, follow_redirects=True)
                assert response.status_code == 404 and "outside-" not in response.text


def test_a_labelling_link_opens_no_other_page_and_names_no_run(locked):
    path = locked.store.links.create("made", "Ann")
    assert "made" not in path
    for rest in ("nothing", "%2e%2e/%2e%2e/", "..%2f..%2fruns/made", "runs/made"):
        response = locked.get(path + rest)
        assert response.status_code == 404 and "no such page" in response.text
        assert not re.search(r'made|prompt|href="/"', response.text)
    assert locked.get("/static/..%2fruns%2fmade").status_code == 404


def test_a_link_outlives_the_viewer_until_it_is_withdrawn(tmp_path):
    result_of("b", store_dir=tmp_path)
    with viewing(tmp_path, login="a:b") as first:
        path = first.store.links.create("made", "Ann")
    token = path.split("/")[2]
    assert not any(token in f"{file} {file.read_bytes()}" for file in tmp_path.rglob("*") if file.is_file())
    with viewing(tmp_path, login="a:b") as second:
        assert "withdrawn" not in second.get(path).text
        assert "withdrawn" in second.get(path[:-3]).text
        (link,) = second.store.links.of_run("made")
        assert link.person == "Ann"
        second.store.links.revoke(link.id)
        assert "withdrawn" in second.get(path).text


def test_a_link_of_format_1_still_works(locked, folder):
    name = "79f076abdd19a752db7267bfff2f9022161d120dea919fdaca2ffdfc24ca8c96"
    kept = {"format_version": 1, "id": name, "run_id": "made", "person": "Kim", "criterion": "judge", "is_sent": True}
    write_json(folder / f".pairwise-view/links/{name}.json", kept | {"created_at": "2026-01-02T03:04:05+00:00"})
    assert "Kim: 0 labels saved" in Page(locked, "/label/kept/").text


@pytest.mark.parametrize(
    ("address", "url", "login", "message"),
    [
        ("0.0.0.0", None, "", "needs a login to listen on 0.0.0.0"),
        ("", None, "", "needs a login to listen on every address"),
        ("127.0.0.1", "https://evals.test", "", "needs a login to be reached at"),
        ("127.0.0.1", None, "only-a-password", "needs a user and a password"),
        ("127.0.0.1", "https://evals.test/under", "a:b", "no login or path"),
        ("127.0.0.1", "evals.test", "a:b", "a scheme and a host"),
    ],
)
def test_it_does_not_start_in_the_open(monkeypatch, address, url, login, message):
    monkeypatch.setenv("PAIRWISE_VIEW_LOGIN", login)
    with pytest.raises(InputError, match=message) as refusal:
        Access.checked(address, url)
    assert "only-a-password" not in str(refusal.value)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_a_folder_and_logs_no_secret(folder, viewer, stop):
    link = viewer.store.links.create("made", "Ann")
    env, pipe = environment(PAIRWISE_VIEW_LOGIN=":".join(LOGIN)), subprocess.PIPE
    process = start([*PAIRWISE, "view", folder, "--port", "0"], env=env, cwd=folder, stdout=pipe, stderr=pipe)
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+", said := process.stdout.readline())[0]
        with httpx2.Client(base_url=url, trust_env=False, verify=False) as client:
            assert [client.get("/").status_code, client.get("/", auth=LOGIN).status_code] == [401, 200]
            client.get(link)
        process.send_signal(stop)
        assert process.wait(30) == 0
        said += process.stdout.read() + process.stderr.read()
    finally:
        process.kill()
    assert LOGIN[1] not in said and link not in said and "Traceback" not in said


@pytest.mark.slow
def test_ctrl_c_ends_it_cleanly_while_it_indexes_and_a_request_waits(tmp_path):
    result_of([Made("b", b=f"word{n} " * 2_000) for n in range(1_500)], store_dir=tmp_path)
    pipe = subprocess.PIPE
    process = start([*PAIRWISE, "view", ".", "--port", "0"], env=environment(), cwd=tmp_path, stdout=pipe, stderr=pipe)
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(httpx2.get, f"{url}/runs/made?q=word7", trust_env=False, timeout=60)
            wait_until(lambda: waiting.done() or list(tmp_path.rglob("text.sqlite.draft")))
            process.send_signal(signal.SIGINT)
            assert waiting.result().status_code in (200, 202)
        assert (process.wait(30), process.stderr.read()) == (0, "")
    finally:
        process.kill()
    with viewing(tmp_path) as viewer:
        assert Page(viewer, "/runs/made", q="word7").ids == ["t7"]
