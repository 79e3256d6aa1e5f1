"""The blind page and the page on trust. Every label here is given by a script."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html import unescape

import pytest
from ag2.eval import Trace
from ag2.events import ModelMessage, ModelRequest, ModelResponse, TextInput
from selenium.webdriver import Keys

from pairwise_workers import load_result
from pairwise_workers.model.answers import TURN
from pairwise_workers.model.context import SideContext
from pairwise_workers.model.images import IMAGES
from pairwise_workers.report.blinding import blinded
from pairwise_workers.storage.label_file import LabelFile
from tests.results.building import Made, result_of
from tests.results.test_criteria import judged_by
from tests.support.browser import PHONE
from tests.support.league import League, results_of
from tests.support.viewer import Page, viewing

LOGIN = ("team", "a long password")


def pairs(size, marks="b", **fields):
    return [Made(marks, question=f"Question {n}?", a=f"dull {n}", b=f"good {n}", **fields) for n in range(size)]


class Labeller:
    """Uses a link as a browser without scripts would."""

    def __init__(self, viewer, person, **form):
        made = viewer.post("/runs/made/labels", data={"person": person, "then": "label", **form}, auth=LOGIN)
        self.viewer, self.path = viewer, made.headers["location"]
        self.page = viewer.get(self.path).text

    def field(self, name):
        found = re.search(rf'name="{name}" value="([^"]*)"', self.page)
        return found and found[1]

    @property
    def question(self):
        return int(re.search(r"Question (\d+)\?", self.page)[1])

    @property
    def good(self):
        return (
            "1"
            if re.search(r"(good|dull) ", re.sub("<[^>]*>", "", self.page.partition("<main")[2]))[1] == "good"
            else "2"
        )

    def send(self, **form):
        response = self.viewer.post(self.path, data=form, follow_redirects=True)
        self.page = response.text
        return response

    def label(self, answer=None):
        return self.send(item=self.field("item"), answer=answer or self.good)


@pytest.fixture
def viewer(tmp_path):
    with viewing(tmp_path, login=":".join(LOGIN)) as client:
        yield client


@pytest.mark.parametrize("keys", [("judge",), ("judge", "other")])
@pytest.mark.parametrize(("key", "stays_passed"), [(None, False), ("judge", True)])
def test_people_who_find_a_better_overrule_the_gate_that_was_saved(tmp_path, viewer, keys, key, stays_passed):
    result = result_of(pairs(30, "b" * len(keys)), keys, tmp_path, inputs=judged_by(judge="Better?"))
    assert result.gate("better", key=key)
    path, ann = result.save(), Labeller(viewer, "Ann")
    for _ in range(10):
        ann.label("21"[int(ann.good) - 1])
    gate = load_result(path).last_gate
    assert gate.passed == stays_passed and gate == load_result(path).gate("better", key=key)
    viewer.auth = LOGIN
    assert all(("not passed" not in Page(viewer, page).text) == stays_passed for page in ("/", "/runs/made"))


def test_people_label_at_once_and_each_label_is_saved_as_it_is_given(tmp_path, viewer):
    result_of(pairs(300), store_dir=tmp_path)

    def work(person):
        labeller, seen = Labeller(viewer, person), []
        for _ in range(20):
            seen.append((labeller.question, labeller.good))
            labeller.label()
        return seen

    with ThreadPoolExecutor(3) as pool:
        (asked, sides), *others = (zip(*seen, strict=True) for seen in pool.map(work, ["Ann", "Bo", "Cy"]))
    assert len(set(asked)) == 20 and max(asked) > 100 and list(asked) != sorted(asked)
    others = [tuple(other) for other in others]
    assert all(own == asked for own, _ in others) and len({sides, *(own for _, own in others)}) > 1
    result = load_result(tmp_path / "made.json")
    assert [result.tally(person) for person in ("Ann", "Bo", "Cy")] == [(0, 20, 0)] * 3
    trust = result.verdicts["judge"].trust
    assert (trust.consensus.n, trust.shared, trust.people_agreement) == (20, 20, 1)


def test_the_sample_owes_nothing_to_the_verdicts_and_stays_inside_them(tmp_path, viewer):
    def asked(marks):
        result_of([Made(marks[n % 2], question=f"Question {n}?") for n in range(30)], store_dir=tmp_path, stopped_at=9)
        labeller, seen = Labeller(viewer, marks), []
        while labeller.field("item"):
            seen.append(labeller.question)
            labeller.label("tie")
        assert "nothing left" in labeller.page
        return seen

    first = asked("ab")
    (tmp_path / "made.pairs").unlink()
    assert asked("ft") == first and sorted(first) == list(range(9))


def test_undo_goes_back_one_label_at_a_time_even_if_it_is_sent_twice(tmp_path, viewer):
    result_of(pairs(5), store_dir=tmp_path)
    ann, seen = Labeller(viewer, "Ann"), []
    for answer in ("1", "skip", "tie"):
        seen.append((item := ann.field("item"), ann.question))
        ann.label(answer)
        ann.send(item=item, answer=answer)
    assert "3 labels saved" in ann.page and "skipped 1 of 3" in load_result(tmp_path / "made.json").summary()
    load_result(tmp_path / "made.json").save()
    for expected in reversed(seen):
        undo = ann.field("undo")
        ann.send(undo=undo), ann.send(undo=undo)
        assert (ann.field("item"), ann.question) == expected
    assert load_result(tmp_path / "made.json").keys == ("judge",)


def test_a_pair_is_asked_for_each_criterion_and_a_link_may_ask_only_one(tmp_path, viewer):
    inputs = judged_by(help="Which helps more?", tone="Which is kinder?")
    result_of(pairs(4, "bbb"), ("help", "tone", "shorter"), tmp_path, inputs=inputs)
    ann, bo = Labeller(viewer, "Ann"), Labeller(viewer, "Bo", criterion="tone")
    before = ann.question, ann.good
    assert "Which helps more?" in ann.page and "kinder" not in ann.page
    ann.label()
    assert "Which is kinder?" in ann.page and (ann.question, ann.good) == before
    ann.label("tie"), bo.label(), bo.label()
    verdicts = load_result(tmp_path / "made.json").verdicts
    assert {key: list(verdicts[key].calibration) for key in ("help", "tone", "shorter")} == {
        "help": ["Ann/help"],
        "tone": ["Ann/tone", "Bo"],
        "shorter": [],
    }
    assert "Ann" in viewer.get("/runs/made/labels", auth=LOGIN).text


def test_the_samples_of_a_task_come_together_and_the_same_answers_only_once(tmp_path, viewer):
    made = [Made("b", f"t{n}", question=f"Question {n}?", a=f"dull {a}", b="good 0") for a in "xyx" for n in range(5)]
    result_of(made, store_dir=tmp_path)
    ann, asked = Labeller(viewer, "Ann"), []
    while ann.field("item"):
        asked.append(ann.question)
        ann.label()
    result = load_result(tmp_path / "made.json")
    assert asked[::2] == asked[1::2] and (result.tally("Ann"), result.verdicts["Ann"].n) == ((0, 15, 0), 5)


def test_a_side_is_not_given_away_by_its_system_prompt_or_the_address_of_its_image(tmp_path, viewer):
    own = SideContext(fields={"System Prompt": "secret", "retrieved": "A passage."})
    drawn = ModelResponse(ModelMessage("First.", metadata={TURN: 1, IMAGES: ["https://secret.test/a.png"]}))
    result_of([Made("b", events_b=[own, drawn])], store_dir=tmp_path)
    page = Labeller(viewer, "Ann").page
    assert "A passage." in page and "Not shown: an image" in page and "secret" not in page
    crashed = blinded(Trace(events=[], exception=OSError("secret"), duration_ms=0), False)
    assert crashed.exception is not None and "secret" not in repr(crashed.exception)


def test_a_question_that_only_the_traces_have_is_worded_the_same_whichever_side_is_first(tmp_path, viewer):
    def asked(text):
        return [ModelRequest([TextInput(text)])]

    made = pairs(20, events_a=asked("As the old prompt puts it?"), events_b=asked("As the new prompt puts it?"))
    result_of([replace(pair, question=None) for pair in made], store_dir=tmp_path)
    ann, seen = Labeller(viewer, "Ann"), set()
    while ann.field("item"):
        seen.add(re.search(r"As the (\w+) prompt", ann.page)[1])
        ann.label()
    assert seen == {"old"}


def test_a_label_that_the_disk_has_no_room_for_is_said_to_be_lost_and_can_be_given_again(tmp_path, viewer, monkeypatch):
    def fill(*_):
        raise sqlite3.OperationalError("database or disk is full")

    result_of(pairs(3), store_dir=tmp_path)
    ann = Labeller(viewer, "Ann")
    ann.label()
    form = {"item": ann.field("item"), "answer": "tie"}
    with monkeypatch.context() as patch:
        patch.setattr(LabelFile, "add", fill)
        assert ann.send(**form).status_code == 503 and "Your last choice was not saved" in ann.page
    ann.send(**form)
    assert load_result(tmp_path / "made.json").tally("Ann") == (0, 1, 1)


def test_labels_that_were_copied_before_their_answers_count_once_those_are_there(tmp_path, viewer):
    result_of(pairs(3), store_dir=tmp_path)
    Labeller(viewer, "Ann").label()
    (tmp_path / "made.pairs").rename(tmp_path / "late")
    viewer.auth, paths = LOGIN, ("/runs/made", "/runs/made/labels")
    assert all("labels may be left out" in Page(viewer, path).text for path in paths)
    (tmp_path / "late").rename(tmp_path / "made.pairs")
    assert all("on 1 of 1 task" in Page(viewer, path).text for path in paths)


def test_a_link_is_sent_and_works_only_while_the_other_pages_have_a_login(tmp_path, viewer):
    result_of(pairs(3), store_dir=tmp_path)
    form = {"person": "Bo", "then": "link"}
    link = re.search(r"/label/[\w-]+/", viewer.post("/runs/made/labels", data=form, auth=LOGIN).text)[0]
    assert "Question" in viewer.get(link).text
    with viewing(tmp_path) as without:
        for refused in (without.get(link), without.post("/runs/made/labels", data=form)):
            assert refused.status_code >= 400 and "PAIRWISE_VIEW_LOGIN" in refused.text
        assert (
            "Make a link" not in without.get("/runs/made/labels").text and len(without.store.links.of_run("made")) == 1
        )
        assert Labeller(without, "Ann").field("item")


def test_a_label_for_answers_that_have_changed_is_not_saved(tmp_path, viewer):
    result_of(pairs(1), store_dir=tmp_path)
    ann, bo = Labeller(viewer, "Ann"), Labeller(viewer, "Bo")
    assert bo.send(item=ann.field("item"), answer="1").status_code == 409
    assert [bo.send(item=item, answer="1").status_code for item in ("", "9-0", "²-0", "-1")] == [409] * 4
    assert bo.send(item=bo.field("item"), answer="b").status_code == 400
    (tmp_path / "made.pairs").unlink()
    result_of([Made("b", question="Question 0?", a="dull 0", b="good, and new")], store_dir=tmp_path)
    assert ann.label().status_code == 409 and "was not saved" in ann.page and "and new" in ann.page
    assert load_result(tmp_path / "made.json").keys == ("judge",)


def test_a_link_shows_nothing_that_would_unblind(tmp_path, viewer, caplog):
    made = pairs(12, reasons=("secret-reason", "secret-swapped"), tags=("secret-tag",))
    for number, pair in enumerate(made):
        pair.task_id = f"secret-task-{number}"
    inputs = judged_by(**{"secret-key": "Which helps?"})
    result_of(made, ("secret-key",), tmp_path, names=("secret-old", "secret-new"), inputs=inputs)
    ann, shapes = Labeller(viewer, "Ann"), set()
    responses = [viewer.get(ann.path + "nothing"), viewer.get(ann.path[:-1]), viewer.post(ann.path)]
    ann.label("tie")
    while ann.field("item"):
        shapes.add(re.sub(r'good|dull|\d+|value="[^"]*"', "", ann.page).replace("labels", "label"))
        responses.append(ann.label("tie"))
    assert len(shapes) == 1, "The page is the same whichever side is first."
    for damaged in ("made.labels", "made.pairs", "made.json"):
        (tmp_path / damaged).write_text("junk")
        responses += [viewer.get(ann.path), viewer.post(ann.path, data={"undo": "1"})]
    assert all(response.status_code >= 400 for response in responses[-6:]) and "made.labels" in caplog.text
    for response in responses:
        sent = f"{response.headers} {re.sub('(?s)<(style|script)>.*?</(style|script)>', '', response.text)}"
        assert not re.search(rf"secret|made\b|judge-model|{tmp_path.name}|/runs", sent)
    assert viewer.get("/runs/made/labels").status_code == 401


def test_a_name_is_one_person_however_it_is_typed_and_a_bad_one_is_refused(tmp_path, viewer):
    result_of(pairs(3), store_dir=tmp_path)
    Labeller(viewer, "Ann Lee").label()
    assert "1 label saved" in Labeller(viewer, " ann  LEE ").page
    for form, words in [
        ({"person": " "}, "Give the name"),
        ({"person": "a\x1b"}, "Give the name"),
        ({"person": "judge"}, "has a comparator called"),
        ({"person": "Bo", "criterion": "tone"}, "no criterion 'tone'"),
    ]:
        response = viewer.post("/runs/made/labels", data=form, auth=LOGIN)
        assert response.status_code == 422 and words in unescape(response.text)
    assert "<b>&lt;i&gt;</b>" in Labeller(viewer, "<i>").page


def test_a_run_without_its_answers_says_that_it_cannot_be_labelled(tmp_path, viewer):
    result_of(pairs(3)).save(tmp_path)
    assert "no answers to label" in viewer.get("/runs/made/labels", auth=LOGIN).text
    assert viewer.post("/runs/made/labels", data={"person": "Ann"}, auth=LOGIN).status_code == 422


@pytest.mark.slow
def test_labelling_by_keyboard_from_the_first_link_to_the_finding(tmp_path, browser):
    made = pairs(30, context={"context": "A passage."}, reference="The truth.")
    result_of(made, store_dir=tmp_path, inputs=judged_by(judge="Which helps more?"))
    with viewing(tmp_path, login="team:password") as viewer:
        browser.log_in(viewer.url, "team:password")
        browser.open(f"{viewer.url}/runs/made/labels").find(".gate", "Nobody has checked this judge")
        browser.click("[name=person]")
        browser.press("Ann", Keys.ENTER)
        browser.find("h1", "Which helps more?")
        browser.find(".context", "A passage."), browser.find(".panel", "The truth.")

        def press(key, saved):
            browser.settle()
            browser.press(key)
            browser.find("#choices p", f": {saved} label")

        question = browser.texts(".question")
        press("t", 1), press("u", 0)
        assert browser.texts(".question") == question
        browser.settle()
        browser.press("d")
        for saved in range(1, 4):
            press("1" if "dull" in browser.texts(".answer")[0] else "2", saved)
        assert browser.driver.current_url.endswith("/?view=diff")
        browser.resize(*PHONE)
        browser.click("button", "Tie")
        browser.expect("#choices p", "Ann: 4 labels saved. The last was a tie.")
        assert browser.fits() and browser.box("#choices")["bottom"] <= PHONE[1]
        assert load_result(tmp_path / "made.json").tally("Ann") == (3, 0, 1)

        browser.click(".top a", "see the finding")
        browser.find(".gate", "agrees with people on 0 of 4 tasks")
        browser.settle()
        assert browser.box(".gate")["top"] < browser.box(".invite")["top"]
        browser.click("[name=person]")
        browser.press("Bo", Keys.TAB, Keys.TAB, Keys.ENTER)
        link = browser.find("#link").get_attribute("value")
        assert browser.fits() and "Bo" in viewer.get(link).text
        browser.click("[aria-label='Withdraw the link for Bo']")
        browser.find("summary", "1 link")
        assert viewer.get(link).status_code == 404 and not browser.errors


def test_a_labeller_sees_a_long_context_and_no_count_of_characters(tmp_path, viewer):
    result_of(pairs(1, context={"context": "A passage. " * 99}), store_dir=tmp_path)
    page = Labeller(viewer, "Ann").page.partition("<main")[2].partition("</main")[0]
    assert '<details class="context" open>' in page and "characters" not in page


def test_a_labelled_run_words_each_label_and_still_says_how_to_get_themes(tmp_path, viewer):
    made = pairs(12, "a", orders=("first", "second"), reasons=("Short.", "Short."))
    result_of(made, store_dir=tmp_path, inputs=judged_by(judge="Which helps more?"))
    labeller = Labeller(viewer, "Ann")
    for _ in made:
        labeller.label()
    viewer.auth = LOGIN
    page = Page(viewer, "/runs/made")
    assert "pairwise explain made.json" in page.text and page.texts('href="/runs/made/labels">(See.*?)<')
    assert re.search("Ann B wins A person's label, with [AB] shown first", Page(viewer, "/runs/made/tasks/t0").text)


@pytest.mark.slow
async def test_a_meeting_of_a_ranking_has_its_own_labels_and_keeps_them(tmp_path, fleet, provider):
    league, folder = League(provider, fleet.settings, tmp_path), tmp_path / "runs"
    ranking = await league.rank("ABC", 3, run_id="labelled-ranking")
    run_id = next(run.run_id for run in ranking.runs if run.variant_a + run.variant_b == "BC")
    with viewing(folder) as viewer:
        path = viewer.post(f"/runs/{run_id}/labels", data={"person": "Ann", "then": "label"}).headers["location"]
        page = viewer.get(path).text
        answer = str(re.findall("([A-D]) on [0-9]", re.sub("<[^>]*>", "", page)).index("C") + 1)
        viewer.post(path, data={"item": re.search('name="item" value="(.*?)"', page)[1], "answer": answer})
    results = results_of(await league.rank("ABCD", 3, run_id="labelled-ranking"), folder)
    assert [name for name, result in results.items() if "Ann" in result.keys] == ["BC"]
    assert results["BC"].tally("Ann") == (0, 1, 0)
