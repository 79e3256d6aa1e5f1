"""One file with several variants: which columns are the answers, and which model is on which side."""

import json

import pytest

from pairwise_workers import rank
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import FileVariants, ReadOptions, open_pair, open_source
from tests.sources.files import chat, delimited, grid, jsonl, load_all, paired_answers, parquet, workbook, write


@pytest.fixture
def pair(tmp_path):
    def open_rows(rows, form=delimited, **options):
        return open_pair(write(tmp_path / "both.dat", form(rows)), None, ReadOptions(**options))

    return open_rows


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("old_answer", "new_answer"),
        ("old", "new"),
        ("Answer A", "Answer B"),
        ("baseline-output", "candidate-output"),
        ("Response (Before)", "Response (After)"),
        ("outputV1", "outputV2"),
        ("Model A: response", "Model B: response"),
        ("reply.model_1", "reply.model_2"),
        ("OLD MODEL ANSWER", "NEW MODEL ANSWER"),
        ("baseline_output", "new_output"),
        ("current_response", "proposed_response"),
        ("previous_response", "current_response"),
        ("response_0", "response_1"),
        ("prediction_x", "prediction_y"),
        ("text_left", "text_right"),
    ],
)
def test_a_roles_word_with_a_sides_word_names_a_side(pair, a, b):
    sources = pair([{"question": "q", b: "of B", a: "of A"}])
    assert (paired_answers(*sources), sources[0].name) == ([("of A", "of B")], a)


@pytest.mark.parametrize(
    "name", ["Expected Result", "golden_answer", "ground-truths", "Correct Response", "references", "gt", "Answer"]
)
def test_the_usual_names_of_a_reference(pair, name):
    a, _ = pair([{"question": "q", name: "42", "old": "48", "new": "42"}])
    assert load_all(a)[0].task.reference_outputs == {"answer": "42"}


@pytest.mark.parametrize(("output", "reference"), [("prediction", {"answer": "42"}), ("output", None)])
def test_answer_is_the_reference_beside_a_column_that_is_surely_the_models(tmp_path, output, reference):
    source = open_source(write(tmp_path / "a.csv", f"question,answer,{output}\nq,42,48\n"))
    assert load_all(source)[0].task.reference_outputs == reference


def test_other_columns_go_with_the_side_whose_word_they_have(pair):
    rows = [
        {"id": n, "old_answer": "x", "new_answer": "y", "Latency ms (new)": 7, "old_model": "m1"} for n in range(30)
    ]
    rows[-1] |= {"new_answer": None, "new_error": "crash", "new_context": "Ice."}
    a, b = pair(rows, jsonl)
    assert (a.name, a.variant_errors, b.variant_errors, load_all(b)[0].trace.duration_ms) == ("m1", 0, 1, 7)
    assert (a.index.record(29).context, b.index.record(29).context) == ({}, {"context": "Ice."})


def test_columns_named_the_other_way_round_take_their_own_columns_along(pair):
    row = {"id": 1, "out_a": "x", "out_b": "y", "model_a": "m1", "model_b": "m2", "context_a": "Ice."}
    a, b = pair([row], a_field="out_b", b_field="out_a")
    assert (a.name, a.index.record(0).context, b.index.record(0).context) == ("m2", {}, {"context": "Ice."})


@pytest.mark.parametrize("stem", ["", "answer_"])
def test_the_options_of_a_question_are_no_sides(pair, stem):
    options = {f"{stem}{letter}": "option" for letter in "abcd"}
    sources = pair([{"id": 1, **options, "model": name, "output": f"of {name}"} for name in ("m1", "m2")])
    assert paired_answers(*sources) == [("of m1", "of m2")]


def test_two_likely_pairs_of_columns_are_an_error(pair):
    with pytest.raises(InputError, match="could be the answers"):
        pair([{"id": 1, "old_answer": "", "new_answer": "", "output_v1": "", "output_v2": ""}])


def battles(*meetings, cell=str, answer="response"):
    return [
        {
            "question": f"q{n}",
            "model_a": a,
            "model_b": b,
            f"{answer}_a": cell(f"{a} {n}"),
            f"{answer}_b": cell(f"{b} {n}"),
        }
        for n, (a, b) in enumerate(meetings)
    ]


def conversation(answer):
    return chat("user", f"q{answer[-1]}", "assistant", answer)


@pytest.mark.parametrize(
    ("form", "cell", "answer"),
    [
        (delimited, str, "response"),
        (jsonl, conversation, "conversation"),
        (parquet, conversation, "conversation"),
        (lambda rows: workbook(votes=grid(rows)), lambda text: json.dumps(conversation(text)), "conversation"),
    ],
)
def test_the_models_of_a_row_decide_its_sides(pair, form, cell, answer):
    rows = battles(("new", "old"), ("old", "new"), ("new", "new"), cell=cell, answer=answer)
    a, b = pair(rows, form)
    assert (a.name, b.name, paired_answers(a, b)) == ("old", "new", [("old 0", "new 0"), ("old 1", "new 1")])
    assert any("1 rows do not name two different models" in note for note in a.notes)
    assert paired_answers(*pair(rows, form, a_value="new")) == [("new 0", "old 0"), ("new 1", "old 1")]


def test_a_models_costs_and_errors_follow_it_across_the_columns(pair):
    rows = battles(("p", "q"), ("q", "p"))
    rows[0] |= {"error_a": "", "error_b": "crash", "latency_ms_a": 1, "latency_ms_b": 9}
    rows[1] |= {"error_a": "crash", "error_b": "", "latency_ms_a": 9, "latency_ms_b": 1}
    a, b = pair(rows)
    assert ([x.trace.duration_ms for x in load_all(a)], a.variant_errors, b.variant_errors) == ([1, 1], 0, 2)


def test_a_model_is_one_however_its_name_is_capitalised(pair):
    a, b = pair(battles(("gpt", "q"), ("Q", "GPT")), a_value="gpt", b_value="q")
    assert (a.name, b.name, paired_answers(a, b)) == ("gpt", "Q", [("gpt 0", "q 0"), ("GPT 1", "Q 1")])


@pytest.mark.parametrize(
    ("spelling", "options"),
    [("Model {} Name", {}), ("{}_model", {}), ("generator_{}", {}), ("engine_{}", {"variant_field": "engine"})],
)
def test_the_models_columns_are_named_as_freely_as_the_answers(pair, spelling, options):
    rows = battles(("p", "q"), ("q", "p"))
    for row in rows:
        row |= {spelling.format(side): row.pop(f"model_{side}") for side in "ab"}
    assert paired_answers(*pair(rows, **options)) == [("p 0", "q 0"), ("p 1", "q 1")]


def test_a_model_may_be_named_beside_its_answer_and_a_name_alone_is_no_model(pair):
    rows = [
        {"id": n, "name_a": f"Ann {n}", "name_b": "Bo", "a": {"model": a, "text": a}, "b": {"model": b, "text": b}}
        for n, (a, b) in enumerate(["pq", "qp"])
    ]
    assert paired_answers(*pair(rows, jsonl)) == [("p", "q")] * 2


def test_a_skipped_answer_leaves_the_other_one_unmatched(pair):
    rows = battles(("p", "q"), ("q", "p"), ("q", "p"))
    rows[1]["response_a"] = None
    a, b = pair(rows, jsonl, skip_bad_records=True)
    assert (len(a), paired_answers(a, b), len(a.skipped + b.skipped)) == (3, [("p 0", "q 0"), ("p 2", "q 2")], 1)


def test_among_more_models_two_are_chosen_and_only_their_rows_count(pair, tmp_path):
    rows = battles(("p", "q"), ("r", "q"), ("q", "p"), ("s", "r"))
    with pytest.raises(InputError, match=r"holds 4 variants: 'p', 'r', 'q', 's'.*--a-value"):
        pair(rows)
    a, b = pair(rows, a_value="q", b_value="p")
    assert (len(a), len(b), paired_answers(a, b)) == (2, 2, [("q 0", "p 0"), ("q 2", "p 2")])
    with pytest.raises(InputError, match=r"no row in which 'p' meets 's'. 'p' meets 'q'"):
        pair(rows, a_value="p", b_value="s")
    variants = FileVariants(tmp_path / "both.dat")
    assert [name for name in variants.names if variants.have_met("r", name)] == ["q", "s"]
    assert paired_answers(*variants.pair("r", "s")) == [("r 3", "s 3")]


async def test_a_ranking_takes_every_model_from_one_file(tmp_path, fleet):
    rows = battles(("x", "xxx"), ("xxx", "x"), ("xxxxx", "xxx"), ("xxx", "xxxxx"))
    path = write(tmp_path / "votes.csv", delimited(rows))
    ranking = await rank(path, comparators=["shorter"], store_dir=None, settings=fleet.settings)
    assert [standing.variant for standing in ranking.leaderboards["shorter"].standings] == ["x", "xxx", "xxxxx"]
    assert len(ranking.runs) == 2
    with pytest.raises(InputError, match="has no variant 'y'"):
        await rank(path, comparators=["shorter"], store_dir=None, read_options=ReadOptions(a_value="y"))


def test_variants_in_one_column_have_met_where_they_share_a_task(tmp_path):
    variants = FileVariants(write(tmp_path / "a.csv", "id,model,output\n1,p,x\n1,q,y\n2,r,z\n"))
    assert (variants.names, variants.have_met("p", "q"), variants.have_met("p", "r")) == (["p", "q", "r"], True, False)
    a, b = variants.pair("q", "p")
    assert (a.name, b.name) == ("q", "p") and not any("--a-value" in note for note in a.notes)


def test_columns_stay_the_sides_where_each_row_has_one_model_or_they_mean_something(pair):
    assert paired_answers(*pair(battles(("p", "p"), ("q", "q")))) == [("p 0", "p 0"), ("q 1", "q 1")]
    routed = [{"id": m, "old": "x", "new": "y", "old_model": "p", "new_model": m} for m in "pqr"]
    assert paired_answers(*pair(routed)) == [("x", "y")] * 3


PLAIN = [{"id": 1, "old_answer": "x", "new_answer": "y"}]


@pytest.mark.parametrize(
    ("rows", "value", "first"),
    [(PLAIN, "new", "y"), (PLAIN, "New Answer", "y"), (PLAIN, "#2", "y"), (battles(("p", "q")), "q", "q 0")],
)
def test_a_value_chooses_among_fixed_columns_too(pair, rows, value, first):
    assert paired_answers(*pair(rows, a_value=value))[0][0] == first


@pytest.mark.parametrize("flag", ["a_value", "b_value"])
@pytest.mark.parametrize("value", ["nobody", "", "#3"])
def test_a_value_that_matches_nothing_is_an_error_wherever_it_is_given(pair, tmp_path, flag, value):
    long = [{"id": 1, "model": name, "output": "x"} for name in "pq"]
    for rows in (PLAIN, battles(("p", "q")), battles(("p", "q"), ("q", "p")), long):
        with pytest.raises(InputError, match=f"has no variant '{value}'"):
            pair(rows, **{flag: value})
    path = write(tmp_path / "one.csv", "id,output\n1,x\n")
    with pytest.raises(InputError, match="has no variant"):
        open_pair(path, path, ReadOptions(**{flag: value}))
    with pytest.raises(InputError, match="has no variant"):
        open_source(path, **{flag: value})
