import asyncio
import html
import re
import signal
import threading
from contextlib import closing
from urllib.parse import urlencode

import pytest

from pairwise_workers import RunOptions, evaluate_pairwise, ref, run_pairwise, submit
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.outcome import Outcome, PairFacts
from pairwise_workers.model.reasons import safe_reason
from pairwise_workers.worker.app import make_app
from pairwise_workers.worker.internals import Publisher
from tests.operating.rigs import FLOWER_LOGIN, SECRET, fetch, fetch_json, invoke
from tests.support.parts import part, started
from tests.support.provider import Error, prefers_longer
from tests.support.samples import longer_wins, source, sources, suite, winners, write_answers
from tests.support.servers import PAIRWISE, until, wait_until

pytestmark = pytest.mark.slow

CONTROLS = re.compile(r"\b(Revoke|Terminate|Shut Down|Restart Pool|Cancel Consumer)\b", re.I)
MARKUP = "<img src=x onerror=alert(1)>"


def found(flower, search):
    return list(fetch_json(f"{flower}/api/tasks?{urlencode({'search': search})}", FLOWER_LOGIN).values())


def finished_tasks(flower, run_id):
    return found(flower, f"state:SUCCESS run={run_id}")


def states(flower, run_id):
    return sorted(task["state"] for task in found(flower, f"run={run_id}"))


def counted(flower, column):
    """The total of a column on the Workers page."""
    return sum(worker.get(column) or 0 for worker in fetch_json(f"{flower}/workers?json=1", FLOWER_LOGIN)["data"])


def text_of(url):
    status, body = fetch(url, FLOWER_LOGIN)
    assert status == 200, body
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


class Held:
    """A provider's script that keeps every call waiting until it is released."""

    def __init__(self):
        self.released = threading.Event()

    async def __call__(self, call):
        while not self.released.is_set():
            await asyncio.sleep(0.02)
        return prefers_longer(call)


async def test_flower_lists_a_runs_tasks_on_both_workers_with_the_chord_callback(guarded):
    held = guarded.provider.script = Held()
    common = {"settings": guarded.settings, "options": RunOptions(cache=False)}
    run = await submit(*sources(60), comparators=[guarded.provider.judge()], run_id="listed", **common)
    await until(lambda: states(guarded.flower, "listed") == ["STARTED"] * 8)  # Every slot of both workers.
    held.released.set()
    await run.result()
    await until(lambda: len(finished_tasks(guarded.flower, "listed")) == 61)
    tasks = finished_tasks(guarded.flower, "listed")
    assert {(task["name"], task["args"], task["result"]) for task in tasks} == {
        ("pairwise.close_wave", "run=listed wave=0", "closed"),
        *(("pairwise.compare", f"run=listed task={id} key=judge", winner) for id, winner in longer_wins(60)),
    }
    assert {task["worker"] for task in tasks} == {"ours@test", "plain@test"}


async def test_a_search_for_a_run_or_a_task_matches_the_whole_id(guarded):
    awkward = ["t17", "t170", "T17", "a b", "a b c", "state:x", "u: v (2)", 'say "x" \\', "x key=shorter"]
    ids = [*awkward, "long" * 50 + "1", "long" * 50 + "2"]
    for run_id in ("nightly", "nightly-2"):
        a, b = (source(dict.fromkeys(ids, text)) for text in ("x", "xx"))
        await evaluate_pairwise(a, b, comparators=["shorter"], store_dir=None, run_id=run_id, settings=guarded.settings)
        await until(lambda run_id=run_id: len(finished_tasks(guarded.flower, run_id)) == len(ids) + 1)
    assert {task["args"].split()[0] for task in found(guarded.flower, "run=nightly")} == {"run=nightly"}
    assert len(found(guarded.flower, 'task="a b"')) == 2
    rows = set()
    for task_id in ids:
        quoted = '"' + task_id.replace("\\", "\\\\").replace('"', '\\"') + '"'
        (task,) = found(guarded.flower, f"run=nightly task={quoted}")
        for search in (task["args"], f"task={task_id} run=nightly", f"run=nightly task={task_id}"):
            if task_id != "x key=shorter" or search == task["args"]:
                assert [other["uuid"] for other in found(guarded.flower, search)] == [task["uuid"]], search
        rows.add(task["uuid"])
    assert len(rows) == len(ids)


async def test_failed_cases_and_traces_count_as_failed_with_a_reason_that_quotes_nothing(guarded):
    def script(call):
        answers = "".join(call.answers)
        return (
            Error(400, f"private {answers}")
            if "a1 " in answers
            else "private"
            if "a2 " in answers
            else prefers_longer(call)
        )

    guarded.provider.script = script
    flower, before = guarded.flower, counted(guarded.flower, "task-failed")
    common = {"store_dir": None, "settings": guarded.settings, "options": RunOptions(cache=False, timeout=60)}
    comparators = [guarded.provider.judge(), part("Longer", trouble={"t0": "raise"})]
    await evaluate_pairwise(*sources(4), comparators=comparators, run_id="flawed", **common)
    guarded.provider.script = lambda call: Error(503, "private")
    common["options"] = RunOptions(max_attempts=1)
    agents = {"variant_a": part("terse"), "variant_b": part("remote", url=guarded.provider.url, model="m")}
    await run_pairwise(suite(1), comparators=["shorter"], run_id="traceless", **agents, **common)
    await until(lambda: states(flower, "flawed") == ["FAILURE"] * 3 + ["SUCCESS"] * 6)
    await until(lambda: states(flower, "traceless") == ["FAILURE"] * 2 + ["SUCCESS"] * 2)
    failed = found(flower, "state:FAILURE (run=flawed OR run=traceless)")
    gave_up = "A provider or the network failed on every attempt."
    assert {task["args"].partition(" ")[2]: task["exception"] for task in failed} == {
        "task=t0 key=longer": "error (ValueError): The comparator or the variant raised an exception.",
        "task=t1 key=judge": "provider_error (HTTP 400): The provider refused the request.",
        "task=t2 key=judge": "no_verdict: The judge's reply held no verdict.",
        "task=t0 variant=b": f"transient (HTTP 503): {gave_up}",
        "task=t0 key=shorter": f"transient (HTTP 503): Variant B gave no trace. {gave_up}",
    }
    assert counted(flower, "task-failed") == before + 5
    assert guarded.admin.hget("team:run:flawed:state", "closed_by:callback") == b"1"
    runs = text_of(f"{flower}/runs")
    assert "flawed complete Celery tasks Done 5 of 8 Failed 3" in runs
    cases = [text_of(f"{flower}/task/{task['uuid']}") for task in failed]
    assert all(
        task["exception"] in runs and task["exception"] in case for task, case in zip(failed, cases, strict=True)
    )
    assert not re.search("private|cannot compare", str([failed, runs, cases]))


@pytest.mark.parametrize(
    ("kind", "message", "reason"),
    [
        ("error", "Paris: a private answer", "error: The comparator or the variant raised an exception."),
        ("no_verdict", "PrivateError: Error code: 404", "no_verdict: The judge's reply held no verdict."),
        (
            "provider_error",
            "Its set-up is at fault: ImportError: private",
            "provider_error (ImportError): The variant's set-up is at fault.",
        ),
        (
            "provider_error",
            "B gave no answer, and its set-up is at fault: private",
            "provider_error: The variant's set-up is at fault.",
        ),
    ],
)
def test_a_reason_takes_no_word_of_an_answer_for_a_class_or_a_status(kind, message, reason):
    assert safe_reason(Outcome((0, 0), "f", PairFacts(0, "t0"), message, kind=kind)) == reason


async def test_a_stale_message_changes_no_row_and_no_count(guarded):
    held = guarded.provider.script = Held()
    common = {"settings": guarded.settings, "options": RunOptions(cache=False)}
    run = await submit(*sources(1), comparators=[guarded.provider.judge()], run_id="doubled", **common)
    await until(lambda: states(guarded.flower, "doubled") == ["STARTED"])
    generation = guarded.admin.hget("team:run:doubled:state", "generation").decode()
    with closing(make_app(Connection(guarded.settings))) as app, closing(Publisher(app)) as sender, sender.batch():
        for sent_in in (int(generation), int(generation) - 1):
            message = {"args": [{"run_id": "doubled", "generation": sent_in, "unit": 0}], "argsrepr": "run=doubled"}
            sender.send("pairwise.compare", f"doubled.{sent_in}.0", "doubled:fleet", **message)
    await until(lambda: not guarded.admin.exists("team:celery:doubled:fleet"))
    assert states(guarded.flower, "doubled") == ["STARTED"]
    held.released.set()
    await run.result()
    await until(lambda: states(guarded.flower, "doubled") == ["SUCCESS"] * 2)


async def test_the_runs_page_leads_to_every_failure_also_those_that_flower_forgot(guarded):
    flower = guarded.flower
    common = {"store_dir": None, "settings": guarded.settings}
    await evaluate_pairwise(
        *sources(320), comparators=[ref("tests.operating.parts:Unlabelled")], run_id="many", **common
    )
    await until(lambda: found(flower, "run=many wave=1") and len(found(flower, "run=many")) >= 290)
    assert len(fetch_json(f"{flower}/api/tasks", FLOWER_LOGIN)) == 300
    links, path = [], "/runs"
    while path:
        card = re.search(r'id="run-many".*?</section>', fetch(flower + path, FLOWER_LOGIN)[1], re.S)[0]
        links.append(re.findall(r'href="(/task/[^"]+)">(t\d+)<', card))
        path = "".join(re.findall(r'href="([^"]+)">More failures', card))
    assert [len(page) for page in links] == [5, 100, 100, 100, 15]
    failures = {path: task_id for page in links for path, task_id in page}
    assert sorted(failures.values()) == sorted(f"t{n}" for n in range(320))
    forgotten = min(set(failures) - {f"/task/{task['uuid']}" for task in found(flower, "run=many")})
    case = text_of(flower + forgotten)
    assert f"Run many Task {failures[forgotten]} Comparator human State failed Reason missing_data" in case
    assert "Flower has no Celery task" in case
    assert [fetch(flower + path, FLOWER_LOGIN)[0] for path in ("/runs/none", "/task/many.x.320", "/task/x")] == [
        404
    ] * 3


async def test_flower_is_right_after_a_late_start_a_cancel_a_death_and_an_outage(new_fleet, processes, provider):
    fleet = new_fleet()
    (worker,) = fleet.start_workers(slots=4)
    events = fleet.server.client.pubsub(ignore_subscribe_messages=True)
    events.psubscribe("*celeryev/task*")
    held = Held()
    provider.script = lambda call: held(call) if re.search(r"a[0-2] ", call.prompt) else prefers_longer(call)
    options = RunOptions(prices={"test-model": {"input": 1000, "output": 1000}})
    common = {"settings": fleet.settings, "options": options}
    run = await submit(*sources(10), comparators=[provider.judge()], run_id="late", label="Night", **common)
    await until(lambda: fleet.decided("late") == 7)
    assert [events.get_message(timeout=0.05) for _ in range(2)] == [None, None]  # Nobody is watching yet.

    flower = processes.flower(fleet.settings, FLOWER_BASIC_AUTH=FLOWER_LOGIN, FLOWER_URL_PREFIX="/behind/proxy")
    cost = f"{(await run.status()).usage.cost_usd:.2f}"
    shown = rf"late running Night .*? Done 7 of 10 Failed 0 Rate (\S+)/(s|min) Time left 0:(..):(..) Cost .{cost}"
    rate, unit, minutes, seconds = re.search(shown, text_of(f"{flower}/runs")).groups()
    assert 60 * int(minutes) + int(seconds) == pytest.approx(3 / float(rate) * (60 if unit == "min" else 1), abs=1)
    assert all('href="/behind/proxy/runs"' in fetch(flower + path, FLOWER_LOGIN)[1] for path in ("/", "/tasks", "/no"))
    await until(lambda: counted(flower, "active") == 3)
    held.released.set()
    await run.result()
    await until(lambda: states(flower, "late") == ["SUCCESS"] * 4)  # Three of them began before Flower did.

    waiting = [part("Longer", trouble={"*": "hang"})]
    run = await submit(*sources(6), comparators=waiting, run_id="cancelled", **common)
    await until(lambda: states(flower, "cancelled") == ["STARTED"] * 4)
    page = f"{flower}/worker/{fleet.cards()[0].name}"
    await until(lambda: "/task/cancelled." in fetch(page, FLOWER_LOGIN)[1])
    await run.cancel()
    await until(lambda: states(flower, "cancelled") == ["HANDED_BACK"] * 4 and counted(flower, "active") == 0)
    assert "/task/cancelled." not in fetch(page, FLOWER_LOGIN)[1]

    await run.resume()
    await until(lambda: states(flower, "cancelled").count("STARTED") == 4 and counted(flower, "active") == 4)
    worker.send_signal(signal.SIGKILL)
    await until(lambda: states(flower, "cancelled") == ["HANDED_BACK"] * 4 + ["LOST"] * 4)
    await until(lambda: counted(flower, "active") == 0)
    assert (counted(flower, "task-succeeded"), counted(flower, "task-failed")) == (4, 0)
    await run.close()

    fleet.server.kill()
    status, body = fetch(f"{flower}/runs", FLOWER_LOGIN)
    assert (status, "is away" in body) == (503, True)
    fleet.server.start()
    assert "late complete Night" in text_of(f"{flower}/runs")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
async def test_a_browser_finds_a_run_and_sees_no_prompt_answer_secret_or_button(guarded, browser):
    a, b = source({"tides": "private short"}), source({"tides": "private and much longer"})
    tasks = [{"task_id": "tides", "inputs": {"input": "private question"}}]
    arguments = {"comparators": [guarded.provider.judge()], "store_dir": None, "settings": guarded.settings}
    for run_id in ("wanted", "another"):
        await evaluate_pairwise(a, b, suite=tasks, run_id=run_id, **arguments)
    marked = source({MARKUP: "private"})
    arguments["comparators"] = [part("Longer", trouble={"*": "raise"})]
    await evaluate_pairwise(marked, marked, run_id="marked", label=MARKUP, **arguments)
    await until(lambda: len(finished_tasks(guarded.flower, "wanted")) == len(found(guarded.flower, "run=marked")) == 2)
    page, rows = browser.log_in(guarded.flower, FLOWER_LOGIN), "#tasks-table tbody tr"

    def text_in(selector, pattern):
        page.until(lambda: any(re.search(pattern, text) for text in page.texts(selector)))
        return page.driver.page_source

    page.open(f"{guarded.flower}/tasks").find("input[type=search]").send_keys("wanted")
    page.until(lambda: len(page.texts(rows)) == 2)
    seen = [text_in(rows, "run=wanted task=tides key=judge SUCCESS b")]
    page.find(rows, "task=tides").find_element("css selector", "a").click()
    seen.append(text_in("#case", "Comparator judge.*Outcome b"))
    for link, place in [(MARKUP, "#case"), ("Celery tasks", "#tasks-table")]:
        page.click("nav a", "Runs")
        text_in("#run-marked", f"{re.escape(MARKUP)}.*{re.escape(MARKUP)}")
        page.click("#run-marked a", link)
        page.find(place, MARKUP)
        seen.append(text_in(place, r"error \(ValueError\)"))
        assert page.run("return document.querySelectorAll('main img').length") == 0
    page.until(lambda: len(page.texts(rows)) == 2)
    for path, text in [("/worker/ours@test", "pairwise.compare"), ("/broker", "idle")]:
        await until(lambda path=path, text=text: text in fetch(guarded.flower + path, FLOWER_LOGIN)[1])
        seen.append(page.open(guarded.flower + path).driver.page_source)
        controls = page.run("return [...document.querySelectorAll('button, a')].map((node) => node.textContent)")
        assert text in seen[-1] and not any(map(CONTROLS.search, controls))
    assert not re.search(f"private|{SECRET}", "".join(seen))


def test_flower_takes_only_its_login(guarded):
    for path in (
        "/",
        "/tasks",
        "/broker",
        "/runs",
        "/runs/r",
        "/task/r.e.0",
        "/worker/ours@test",
        "/api/tasks",
        "/api/queues/length",
    ):
        statuses = [fetch(guarded.flower + path, login)[0] for login in (None, "ops:wrong")]
        assert statuses == [401, 401], path


@pytest.mark.parametrize(
    ("address", "login", "complaint"),
    [("0.0.0.0", "", "needs a login"), ("", "", "needs a login"), ("0.0.0.0", "ops:", "needs a user and a password")],
)
def test_flower_refuses_another_address_without_a_login(address, login, complaint):
    # With no Redis named, nothing would listen even if the refusal were missing.
    refused = invoke("flower", "--address", address, FLOWER_BASIC_AUTH=login)
    assert isinstance(refused.exception, InputError)
    assert complaint in str(refused.exception)


async def test_remote_control_cannot_lose_a_case(guarded, tmp_path):
    journal, cure = tmp_path / "journal", tmp_path / "cure"
    held = part("Longer", trouble={"*": "wait"}, cure=cure, journal=journal)
    run = await submit(*sources(20), comparators=[held], run_id="steered", settings=guarded.settings)
    await until(lambda: len(started(journal)) == 8)
    waiting = {"name": "steered:fleet", "messages": 12}
    await until(lambda: waiting in fetch_json(f"{guarded.flower}/api/queues/length", FLOWER_LOGIN)["active_queues"])
    generation = guarded.admin.hget("team:run:steered:state", "generation").decode()
    ids = [f"steered.{generation}.{unit}" for unit in range(20)]
    for path in (f"task/revoke/{ids[-1]}", "worker/shutdown/ours@test", "task/send-task/pairwise.compare"):
        assert fetch(f"{guarded.flower}/api/{path}", FLOWER_LOGIN, b"")[0] == 403
    with closing(make_app(Connection(guarded.settings))) as app:
        for command, arguments in [("revoke", {"task_id": ids}), ("shutdown", {})]:
            replies = app.control.broadcast(command, arguments, reply=True, limit=2, timeout=60)
            assert ["takes no remote commands" in str(reply) for reply in replies] == [True, True]
    cure.touch()
    assert winners(await run.result()) == longer_wins(20)


def test_an_embedded_run_can_be_watched_and_its_flower_ends_with_it(processes, tmp_path):
    (tmp_path / "run.toml").write_text(
        'comparator = [{ref = "tests.support.parts:Longer", kwargs = {trouble = {t1 = "wait"}, cure = "cure"}}]'
    )
    command = ["compare", *write_answers(tmp_path, 3), "--config", "run.toml", "--run-id", "watched", "--flower"]
    controller = processes.start("controller", [*PAIRWISE, *command])
    flower = wait_until(lambda: re.search(r"Flower is at (http://127.0.0.1:\d+)", controller.log.read_text()))[1]
    table = f"{flower}/tasks/datatable?draw=1&start=0&length=9&order[0][column]=0&columns[0][data]=name"
    wait_until(lambda: "run=watched task=t1 key=longer" in fetch(table)[1], what="the task in Flower")
    worker = fetch_json(f"{flower}/workers?json=1")["data"][0]["hostname"]
    wait_until(lambda: "/task/watched." in fetch(f"{flower}/worker/{worker}")[1], what="the worker's page")
    wait_until(lambda: "2 of 3" in fetch(f"{flower}/runs")[1], what="the run's page")
    (tmp_path / "cure").touch()
    assert controller.wait(60) == 0
    assert fetch(flower)[0] == 0
