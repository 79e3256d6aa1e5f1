import re
from contextlib import closing

import pytest
from playwright.async_api import async_playwright, expect

from pairwise_workers import evaluate_pairwise, submit
from pairwise_workers.engine.app import make_app
from pairwise_workers.model.errors import InputError
from pairwise_workers.store.connection import Connection
from tests.operating.rigs import FLOWER_LOGIN, SECRET, fetch, fetch_json, invoke, program
from tests.support.parts import part, started
from tests.support.samples import longer_wins, source, sources, winners, write_answers
from tests.support.servers import PAIRWISE, until, wait_until

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
CONTROLS = re.compile(r"\b(Revoke|Terminate|Shut Down|Restart Pool|Cancel Consumer)\b", re.I)


def finished_tasks(flower, run_id, login=FLOWER_LOGIN):
    return list(fetch_json(f"{flower}/api/tasks?state=SUCCESS&search={run_id}", login).values())


async def test_flower_lists_a_runs_tasks_on_both_workers_with_the_chord_callback(guarded):
    comparators = [part("Longer", delay=0.1)]
    await evaluate_pairwise(
        *sources(60), comparators=comparators, store_dir=None, run_id="listed", settings=guarded.settings
    )
    await until(lambda: len(finished_tasks(guarded.flower, "listed")) == 61)
    tasks = finished_tasks(guarded.flower, "listed")
    assert {(task["name"], task["args"], task["result"]) for task in tasks} == {
        ("pairwise.close_wave", "run=listed wave=0", "'closed'"),
        *(("pairwise.compare", f"run=listed task={id} key=longer", f"'{winner}'") for id, winner in longer_wins(60)),
    }
    assert {task["worker"] for task in tasks} == {"ours@test", "plain@test"}
    assert len(finished_tasks(guarded.flower, "listed+task=t17")) == 1


async def test_a_browser_finds_a_run_and_sees_no_prompt_answer_secret_or_button(guarded):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    a, b = source({"tides": "private short"}), source({"tides": "private and much longer"})
    suite = [{"task_id": "tides", "inputs": {"input": "private question"}}]
    arguments = {"comparators": [guarded.provider.judge()], "store_dir": None, "settings": guarded.settings}
    for run_id in ("wanted", "another"):
        await evaluate_pairwise(a, b, suite=suite, run_id=run_id, **arguments)
    await until(lambda: len(finished_tasks(guarded.flower, "wanted")) == 2)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), "--disable-sync"])
        page = await browser.new_page(
            http_credentials=dict(zip(("username", "password"), FLOWER_LOGIN.split(":"), strict=True))
        )
        await page.goto(f"{guarded.flower}/tasks")
        await page.locator("input[type=search]").fill("wanted")
        rows = page.locator("#tasks-table tbody tr")
        await expect(rows).to_have_count(2, timeout=30_000)
        case = rows.filter(has_text="pairwise.compare")
        await expect(case).to_contain_text(re.compile(r"run=wanted task=tides key=judge.*'b'.*SUCCESS", re.S | re.I))
        seen = [await page.content()]
        task = next(task for task in finished_tasks(guarded.flower, "wanted") if "compare" in task["name"])
        for path, text in [
            (f"/task/{task['uuid']}", "task=tides"),
            ("/worker/ours@test", "pairwise.compare"),
            ("/broker", "idle"),
        ]:
            await until(lambda path=path, text=text: text in fetch(guarded.flower + path, FLOWER_LOGIN)[1])
            await page.goto(guarded.flower + path)
            seen.append(await page.content())
            assert text in seen[-1]
            assert await page.locator("button, a").filter(has_text=CONTROLS).count() == 0
        await browser.close()
    assert not re.search(f"private|{SECRET}", "".join(seen))


def test_flower_takes_only_its_login(guarded):
    for path in ("/", "/tasks", "/broker", "/api/tasks", "/api/queues/length"):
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
    epoch = guarded.admin.hget("team:run:steered:state", "epoch").decode()
    ids = [f"steered.{epoch}.{unit}" for unit in range(20)]
    for path in (f"task/revoke/{ids[-1]}", "worker/shutdown/ours@test", "task/send-task/pairwise.compare"):
        assert fetch(f"{guarded.flower}/api/{path}", FLOWER_LOGIN, b"")[0] == 403
    with closing(make_app(Connection(guarded.settings))) as app:
        for command, arguments in [("revoke", {"task_id": ids}), ("shutdown", {})]:
            replies = app.control.broadcast(command, arguments, reply=True, limit=2, timeout=60)
            assert ["takes no remote commands" in str(reply) for reply in replies] == [True, True]
    cure.touch()
    assert winners(await run.result()) == longer_wins(20)


async def test_flower_keeps_only_the_latest_tasks(guarded):
    await evaluate_pairwise(
        *sources(320), comparators=["shorter"], store_dir=None, run_id="many", settings=guarded.settings
    )
    await until(lambda: len(finished_tasks(guarded.flower, "many")) >= 290)
    assert len(fetch_json(f"{guarded.flower}/api/tasks", FLOWER_LOGIN)) == 300


def test_an_embedded_run_can_be_watched_and_its_flower_ends_with_it(processes, tmp_path):
    (tmp_path / "run.toml").write_text(
        'comparator = [{ref = "tests.support.parts:Longer", kwargs = {trouble = {t1 = "wait"}, cure = "cure"}}]'
    )
    command = ["compare", *write_answers(tmp_path, 3), "--config", "run.toml", "--run-id", "watched", "--flower"]
    controller = processes.start("controller", [*PAIRWISE, *command])
    flower = wait_until(lambda: re.search(r"Flower is at (http://127.0.0.1:\d+)", controller.log.read_text()))[1]
    table = f"{flower}/tasks/datatable?draw=1&start=0&length=9&order[0][column]=0&columns[0][data]=name"
    wait_until(lambda: "run=watched task=t1 key=longer" in fetch(table)[1], what="the task in Flower")
    (tmp_path / "cure").touch()
    assert controller.wait(60) == 0
    assert fetch(flower)[0] == 0
