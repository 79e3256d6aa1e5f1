"""Images, from the files to the judge."""

import base64
import json
import re

import pytest
from ag2 import Middleware
from ag2.middleware import BaseMiddleware

from pairwise_workers import evaluate_pairwise
from pairwise_workers.model.codec import encode_pair
from pairwise_workers.model.conversation import images_of, message
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.images import answer_images, asked_images, data_url, extra_characters, task_images
from pairwise_workers.model.outcome import CaseFailed
from pairwise_workers.sources import ReadOptions, load_suite, open_pair, open_source
from pairwise_workers.submission import loading
from pairwise_workers.submission.tasks import tasks_to_ask
from pairwise_workers.variants.script import script_of
from tests.sources.files import (
    chat,
    inspect_log,
    inspect_sample,
    jsonl,
    load_all,
    paired_answers,
    parquet,
    promptfoo_output,
    promptfoo_result,
    write,
)
from tests.support.provider import Error, verdict

PNG = b"\x89PNG\r\n\x1a\n"
CAT_BYTES = PNG + b"a cat \xff\xfe"
RAW = base64.b64encode(CAT_BYTES).decode()
CAT, DOG, OWL = (
    f"data:image/png;base64,{base64.b64encode(d).decode()}" for d in (CAT_BYTES, PNG + b"dog!", PNG + b"owl!")
)
WEB = "https://images.invalid/cat"


def part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def asking(image, answer="A cat.", **more):
    return {"messages": chat("user", [{"type": "text", "text": "What?"}, image], "assistant", answer), **more}


def row(**more):
    return {"id": 1, "input": "What?", "output": "A cat.", **more}


@pytest.fixture
def save(tmp_path):
    write(tmp_path / "in" / "cat.png", CAT_BYTES)
    return lambda rows, name="a.jsonl": write(tmp_path / "in" / name, jsonl(rows))


@pytest.fixture
def decide(save, provider):
    """The judge's outcome for one row on each side."""

    async def run(a, b, judge=None, suite=None, **options):
        sides = open_pair(save([a]), save([b], "b.jsonl"), ReadOptions(**options))
        tasks = {task.task_id: task for task in load_suite(save([suite], "s.jsonl"))} if suite else {}
        (pair,) = [one async for one in loading.pairs_from_sources(*sides, await loading.list_pairs(*sides), tasks)]
        judge = judge or provider.judge()
        return await judge.compare(task=pair.known_task, trace_a=pair.a, trace_b=pair.b, reference_outputs=None)

    return run


def shown(call):
    """The images of each section of the judge's prompt."""
    images = images_of(call.body["messages"][1])
    sections = re.findall(r"<([\w-]+)-\w{12}>\n(image \d.*)\n</", call.prompt)
    return {name: [images[int(n) - 1] for n in re.findall(r"\d+", listed)] for name, listed in sections}


QUESTIONS = [
    asking(part(CAT)),
    asking(part("file:cat.png")),
    asking({"type": "input_image", "image_url": CAT.replace("image/png", "image/jpeg")}),
    asking({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": RAW}}),
    asking({"inlineData": {"mimeType": "image/png", "data": base64.urlsafe_b64encode(CAT_BYTES).decode()}}),
    asking({"image": {"format": "png", "source": {"bytes": RAW}}}),
    asking({"type": "blob", "modality": "image", "content": RAW}),
    asking({"type": "image", "image": "./cat.png"}),
    asking({"type": "image"}, images=["cat.png"]),
    row(input=[{"type": "text", "text": "What?"}, part(CAT)]),
    row(image="cat.png"),
    row(image_url=CAT),
    row(imageBase64=RAW),
    row(images='["cat.png"]'),
    row(image=repr({"bytes": CAT_BYTES, "path": None})),
    row(input={"input": "What?", "image": {"bytes": RAW, "path": "elsewhere.png"}}),
]


def test_a_questions_image_is_the_same_in_every_form_in_answers_and_in_suites(save):
    for question in QUESTIONS:
        source = open_source(save([question]))
        ((_, trace, task),) = load_all(source)
        assert (task.inputs["input"], task_images(task), asked_images(trace)) == ("What?", [[CAT]], [[CAT]]), question
        assert not [note for note in source.notes if "image" in note.rpartition(".jsonl")[2]]
        (task,) = load_suite(save([question]))
        assert task.inputs["messages"] == chat("user", [{"type": "text", "text": "What?"}, part(CAT)]), question


def test_images_are_read_from_parquet_inspect_ag2_tasks_and_named_columns(save, tmp_path):
    sample = inspect_sample(1, "A cat.", attachments={"k": CAT})
    sample["input"] = chat("user", [{"type": "image", "image": "attachment://k"}])
    sources = [
        open_source(write(tmp_path / "a.parquet", parquet([row(image={"bytes": CAT_BYTES, "path": None})]))),
        open_source(write(tmp_path / "b.parquet", parquet([row(image=CAT_BYTES)]))),
        open_source(write(tmp_path / "log.json", json.dumps(inspect_log(sample)))),
        open_source(save([row(chart="cat.png")]), context_field="chart"),
    ]
    tasks = [load_all(source)[0].task for source in sources]
    tasks += load_suite([{"inputs": {"input": "What?", "image": CAT_BYTES}}])
    assert list(map(task_images, tasks)) == [[[CAT]]] * 5


def test_a_data_url_in_a_questions_text_is_an_image(save, tmp_path):
    result = promptfoo_result(0, 0, "cat", "A cat.") | {"vars": {"word": "cat", "photo": CAT}}
    path = save([row(input=f"What? ![it]({CAT})")])
    sources = open_source(path), open_source(write(tmp_path / "p.json", json.dumps(promptfoo_output(result))))
    tasks = [*load_suite(path), *(load_all(source)[0].task for source in sources)]
    assert [(RAW in task.inputs["input"], task_images(task)) for task in tasks] == [(False, [[CAT]])] * 3


def test_an_answers_image_is_read_in_every_form(save, tmp_path):
    drawn = {"type": "image_generation_call", "id": "i", "result": RAW}
    rows = [
        row(output=CAT),
        row(output=f"Here: ![a cat]({CAT})"),
        row(output=[part(CAT)]),
        row(output={"output": [drawn, {"role": "assistant", "content": "Here."}]}),
        row(output={"candidates": [{"content": {"parts": [{"inlineData": {"mimeType": "image/png", "data": RAW}}]}}]}),
        row(output={"choices": [{"message": {"content": "Here.", "images": [part(CAT)]}}]}),
        row(output_image="cat.png"),
    ]
    assert [answer_images(one.trace) for one in load_all(open_source(save(rows)))] == [[[CAT]]] * len(rows)
    log = json.dumps(inspect_log(inspect_sample(1, [{"type": "image", "image": CAT}])))
    assert answer_images(load_all(open_source(write(tmp_path / "log.json", log)))[0].trace) == [[CAT]]
    sides = open_pair(save([{"input": "Draw", "output_a": "", "output_b": "", "image_a": CAT, "image_b": DOG}]))
    assert [answer_images(load_all(side)[0].trace) for side in sides] == [[[CAT]], [[DOG]]]


def test_a_suites_image_may_be_its_whole_question_or_in_a_named_column(save):
    suite = load_suite(save([{"id": 1, "chart": "cat.png"}]), ReadOptions(context_field="chart"))
    assert tasks_to_ask(suite, [])[0][0].inputs["messages"] == chat("user", [part(CAT)])


def test_a_variant_gets_an_image_once_and_never_a_path():
    history = chat("user", [part("file:///cat.png")], "assistant", "A cat.")
    inputs = [{"input": "What?", "image": CAT}, {"input": "Sure?", "history": history}]
    shown, earlier = map(script_of, tasks_to_ask(load_suite([{"inputs": given} for given in inputs]), [])[0])
    assert (shown.turns, earlier.opening[0]) == ([message("user", "What?", [CAT])], message("user", "[image]"))


def test_a_column_that_only_speaks_of_an_image_is_not_one(save):
    source = open_source(save([row(image="python:3.12", reference_image="cat.png")]))
    assert task_images(load_all(source)[0].task) == []
    assert "not used: 'image', 'reference_image'" in source.notes[0]


@pytest.mark.parametrize(
    "images",
    [
        [part(CAT), part(DOG)],
        [part("file:no-cat.png"), part("file:no-dog.png")],
        [{"type": "input_audio", "input_audio": {"data": data}} for data in ("AAAA", "BBBB")],
    ],
    ids=["data", "missing files", "audio"],
)
def test_images_tell_tasks_apart(save, images):
    a, b = ([asking(image, f"{side}{n}") for n, image in enumerate(images)] for side in "ab")
    assert paired_answers(*open_pair(save(a), save(b[::-1], "b.jsonl"))) == [("a0", "b0"), ("a1", "b1")]


def test_answers_find_their_task_in_a_suite_by_its_image(save):
    suite = load_suite(save([row(id="cat", image="cat.png"), row(id="dog", image=DOG)], "s.jsonl"))
    path = save([asking(part(DOG)), asking(part(CAT))])
    assert list(open_pair(path, path, suite=suite)[0].ids) == ["dog", "cat"]
    plain = save([{"input": "What?", "output": "x"}])
    suite = load_suite([row(id="cat", image=CAT)])
    assert list(open_pair(plain, plain, suite=suite)[0].ids) == ["cat"]


def test_a_side_without_the_images_pairs_by_text_only_where_that_is_enough(save):
    plain = save([{"input": "What?", "output": "b"}], "b.jsonl")
    assert paired_answers(*open_pair(save([asking(part(CAT), "a")]), plain)) == [("a", "b")]
    a, b = open_pair(save([asking(part(CAT)), asking(part(DOG))]), plain)
    assert (paired_answers(a, b), "differ only in their images" in a.notes[-1]) == ([], True)


async def test_no_file_outside_the_inputs_folder_is_read_and_no_verdict_is_blind(decide, save, tmp_path, provider):
    outside = write(tmp_path / "secret.png", CAT_BYTES)
    (tmp_path / "in" / "link.png").symlink_to(outside)
    (tmp_path / "in" / "up").symlink_to(tmp_path)
    write(tmp_path / "in" / ".env", "KEY=1")
    for name in ("../secret.png", str(outside), outside.as_uri(), "link.png", "up/secret.png", ".env", "gone.png", ""):
        with pytest.raises(CaseFailed, match="cannot be shown an image"):
            await decide(asking(part(name), id=1), row(output="A dog."))
        assert "some images cannot be read" in open_source(tmp_path / "in" / "a.jsonl").notes[0]
        with pytest.raises(InputError, match="an image that cannot be read"):
            tasks_to_ask(load_suite(tmp_path / "in" / "a.jsonl"), [])
    assert provider.calls == []


@pytest.mark.parametrize("middleware", [[], [Middleware(BaseMiddleware)]], ids=["direct", "through an agent"])
async def test_the_judge_sees_each_image_in_its_place_or_fails(decide, provider, middleware):
    a, b, judge = row(output_image=DOG), row(output_image=OWL), provider.judge(middleware=middleware)
    await decide(a, b, judge, suite=row(images=["cat.png", WEB]))
    assert list(map(shown, provider.calls)) == [
        {"task-images": [CAT, WEB], "first-images": [DOG], "second-images": [OWL]},
        {"task-images": [CAT, WEB], "first-images": [OWL], "second-images": [DOG]},
    ]
    provider.script = lambda call: Error(400, "image_url is only supported by certain models")
    with pytest.raises(CaseFailed, match="only supported by certain models.*--ignore-images"):
        await decide(a, b, judge)
    assert len(provider.calls) == 3


async def test_a_suite_without_the_image_does_not_hide_it_and_different_ones_stay_with_their_side(decide, provider):
    await decide(row(image=CAT), row(output="Cat"), suite=row())
    await decide(row(image=CAT), row(image=DOG, output="Dog"))
    assert list(map(shown, provider.calls[::2])) == [
        {"task-images": [CAT]},
        {"first-images-as-context": [CAT], "second-images-as-context": [DOG]},
    ]


async def test_an_image_in_the_context_is_not_sent_as_text(decide, provider):
    history = chat("user", [part(CAT)], "assistant", "A cat.")
    await decide(row(history=history), row(history=history, output="Cat"))
    assert (shown(provider.calls[0]), RAW in provider.calls[0].prompt) == ({"images-as-context": [CAT]}, False)


async def test_answers_are_identical_only_with_the_same_images(decide, provider):
    assert (await decide(row(output=CAT), row(output=[part("cat.png")]))).detail == {"identical": True}
    spoken = (row(output={"role": "assistant", "content": None, "audio": {"data": data}}) for data in "xy")
    with pytest.raises(CaseFailed, match="differ only in what is left out"):
        await decide(*spoken)
    assert provider.calls == []


async def test_ignored_images_leave_the_prompt_of_a_task_with_none(decide, provider):
    await decide(row(image="gone.png"), row(image=CAT, output="Cat"), ignore_images=True)
    await decide(row(), row(output="Cat"))
    assert provider.calls[0].body == provider.calls[2].body


def test_an_images_size_does_not_count_as_text(save, provider):
    large = data_url(PNG + bytes(300_000))
    ((_, trace, task),) = load_all(open_source(save([row(image=large)])))
    other = load_all(open_source(save([row(output="Cat")])))[0].trace
    assert [call.characters // 4000 for call in provider.judge().planned_calls(task, trace, other)] == [1, 1]
    assert len(large) + extra_characters([message("user", "", [large])]) == 4000


async def test_a_run_of_the_first_release_is_read_without_its_image_columns(save):
    loaded = []
    for more in ({"image": "cat.png"}, {}):
        sides = loading.first_release_sources(*open_pair(*[save([{"input": "What?", "output": "x", **more}])] * 2))
        pairs = loading.pairs_from_sources(*sides, await loading.list_pairs(*sides), {}, with_context=False)
        loaded += [encode_pair(pair)[1] async for pair in pairs]
    assert loaded[0] == loaded[1]


async def test_a_run_caches_a_verdict_under_its_images(save, provider, fleet, tmp_path):
    provider.script = lambda call: verdict("tie")
    for number, (image, calls) in enumerate([(CAT, 2), (DOG, 4), (CAT, 4)]):
        a, b = save([row(image=image)]), save([row(image=image, output="Cat")], "b.jsonl")
        await evaluate_pairwise(
            a, b, comparators=[provider.judge()], store_dir=tmp_path / str(number), settings=fleet.settings
        )
        assert len(provider.calls) == calls
    assert [shown(call) for call in provider.calls[::2]] == [{"task-images": [CAT]}, {"task-images": [DOG]}]
