"""Which records are paired, and what the user is told about it."""

import json

import pytest

from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import ReadOptions, load_suite, open_pair, open_source
from tests.sources.files import answers_by_id, chat, delimited, jsonl, load_all, paired_answers, write


@pytest.fixture
def pair(tmp_path):
    def open_rows(a, b=None, suite=None, **options):
        path_b = b and write(tmp_path / "b.dat", b if isinstance(b, str) else jsonl(b))
        path_a = write(tmp_path / "a.dat", a if isinstance(a, str) else jsonl(a))
        return open_pair(path_a, path_b, ReadOptions(**options), suite and load_suite(suite))

    return open_rows


def rows(side, questions, ids=None, **more):
    made = [{"input": question, "output": f"{side} {question}", **more} for question in questions]
    return made if ids is None else [{"id": task_id, **row} for task_id, row in zip(ids, made, strict=True)]


def test_alpaca_eval_outputs_pair_by_instruction_and_say_so(pair):
    def outputs(name, questions):
        return json.dumps([{"instruction": q, "output": f"{name} {q}", "generator": name} for q in questions])

    a, b = pair(outputs("old", "xyz"), outputs("new", "zwx"))
    assert paired_answers(a, b) == [("old x", "new x"), ("old z", "new z")]
    assert (a.name, b.name) == ("old", "new")
    assert "paired by identical input" in a.notes[0]


def test_identical_input_survives_another_encoding_of_the_same_text(pair):
    a, b = pair(rows("a", ["café\nnoir"]), rows("b", [" cafe\u0301\r\nnoir\n"]))
    assert len(paired_answers(a, b)) == 1


def test_a_side_without_ids_takes_those_of_the_other_where_a_question_has_one(pair):
    a, b = pair(rows("a", "xyzz", [1, 2, 3, 4]), rows("b", "zyx"))
    assert paired_answers(a, b) == [("a x", "b x"), ("a y", "b y")]
    assert any("1 questions have several ids" in note for note in b.notes)


def test_records_without_ids_take_those_of_the_suite(pair):
    a, b = pair(rows("a", "xy"), rows("b", "yx"), suite=[{"id": "Y", "input": "y"}, {"id": "X", "input": "x"}])
    assert (answers_by_id(a), answers_by_id(b)) == ({"X": "a x", "Y": "a y"}, {"X": "b x", "Y": "b y"})


def test_ids_on_one_side_and_only_questions_on_the_other_need_a_suite(pair):
    only_ids = [{"id": 7, "output": "a"}]
    with pytest.raises(InputError, match="nothing links them"):
        pair(only_ids, rows("b", "x"))
    assert paired_answers(*pair(only_ids, rows("b", "x"), suite=[{"id": 7, "input": "x"}])) == [("a", "b x")]


def test_position_pairs_only_when_asked_and_only_equally_many(pair):
    a, b = [{"output": "a1"}, {"output": "a2"}], [{"output": "b1"}, {"output": "b2"}]
    with pytest.raises(InputError, match="--pair-by position"):
        pair(a, b)
    assert paired_answers(*pair(a, b, pair_by="position")) == [("a1", "b1"), ("a2", "b2")]
    with pytest.raises(InputError, match=r"has 2 records and .* has 1"):
        pair(a, b[:1], pair_by="position")


def test_a_skipped_record_keeps_its_position(pair):
    a = '{"output": "a1"}\n{"out\n{"output": null}\n{"output": "a4"}\n'
    sources = pair(a, [{"output": f"b{n}"} for n in range(1, 5)], pair_by="position", skip_bad_records=True)
    assert paired_answers(*sources) == [("a1", "b1"), ("a4", "b4")]


def test_the_same_id_for_another_question_is_refused_and_for_a_reworded_one_pointed_out(pair):
    first, second = rows("a", "xy", [1, 2]), rows("b", "yx", [1, 2])
    with pytest.raises(InputError, match=r"In 2 pairs B answered another of A's questions: B's '1' is A's '2'"):
        pair(first, second)
    assert "2 pairs have a different question" in pair(first, second, pair_by="id")[0].notes[0]
    assert "2 pairs have a different question" in pair(first, rows("b", "XY", [1, 2]))[0].notes[0]
    assert paired_answers(*pair(first, second, pair_by="input")) == [("a x", "b x"), ("a y", "b y")]


def test_point_zero_pairs_across_formats_and_lost_zeros_are_pointed_out(pair):
    a, b = pair(rows("a", "xy", ["1.0", "007"]), delimited(rows("b", "xy", ["1.0", "7"])))
    assert paired_answers(a, b) == [("a x", "b x")]
    assert "'007' in A and '7' in B" in a.notes[0]


def conversation(system, question="q"):
    return {"messages": chat("system", system, "user", question, "assistant", f"after {system}")}


def test_a_system_message_is_part_of_the_task_only_where_both_sides_share_it(pair):
    a, b = pair(
        [conversation("same", "x"), conversation("old", "y")], [conversation("same", "x"), conversation("new", "y")]
    )
    for source in (a, b):
        assert [loaded.task.inputs["input"] for loaded in load_all(source)] == ["System: same\n\nUser: x", "y"]
    assert "different system messages" in a.notes[-1]


def test_one_question_under_several_system_messages_is_several_tasks(pair):
    a, b = pair([conversation("doc 1"), conversation("doc 2")], [conversation("doc 2"), conversation("doc 1")])
    assert paired_answers(a, b) == [("after doc 1", "after doc 1"), ("after doc 2", "after doc 2")]


def test_two_columns_pair_row_by_row_even_where_a_question_repeats(pair):
    a, b = pair("question,Answer A,Answer B,model_a,model_b,error_b\nq,1,2,old,new,\nq,3,,old,new,crash\n")
    assert paired_answers(a, b) == [("1", "2"), ("3", None)]
    assert (a.name, b.name, a.variant_errors, b.variant_errors) == ("old", "new", 0, 1)


def test_two_columns_of_any_name(pair):
    a, b = pair("id,gpt,claude\n1,x,y\n", a_field="claude", b_field="gpt")
    assert (paired_answers(a, b), a.name, b.name) == ([("y", "x")], "claude", "gpt")


def test_rows_are_never_matched_with_a_suite_by_position(pair):
    a, _ = pair("input,a,b\nx,1,2\ny,3,4\n", suite=[{"input": "other"}, {"input": "x"}])
    assert answers_by_id(a) == {"task-0001": "1", "row-2": "3"}


def test_a_variant_column_splits_one_file_and_the_baseline_is_a(pair):
    a, b = pair(rows("new", "xy", [1, 2], variant="candidate") + rows("old", "yx", [2, 1], variant="baseline"))
    assert paired_answers(a, b) == [("old y", "new y"), ("old x", "new x")]
    assert "A is 'baseline' and B is 'candidate'" in a.notes[0]


def test_among_more_variants_two_must_be_chosen(pair, tmp_path):
    three = [row for name in "pqr" for row in rows(name, "x", [1], model=name)]
    with pytest.raises(InputError, match="3 variants: 'p', 'q', 'r'"):
        pair(three)
    assert paired_answers(*pair(three, a_value="r", b_value="#1")) == [("r x", "p x")]
    with pytest.raises(InputError, match="no variant 's'"):
        pair(three, a_value="r", b_value="s")
    with pytest.raises(InputError, match="several variants' answers to the same tasks"):
        open_source(tmp_path / "a.dat")
    assert answers_by_id(open_source(tmp_path / "a.dat", variant="q")) == {"1": "q x"}


def test_one_file_with_one_variant_is_refused(pair):
    with pytest.raises(InputError, match="only one variant"):
        pair(rows("a", "x", [1]))


def test_sides_that_name_the_same_model_go_by_their_files(pair):
    a, b = pair(rows("a", "x", [1], model="m"), rows("b", "x", [1], model="m"))
    assert (a.name, b.name) == ("a", "b")


def test_each_side_may_have_its_own_format_and_fields(pair):
    sources = pair("key,v1\n1,x\n", [{"no": 1, "v2": "y"}], format="csv,jsonl", id_field="key,no", output_field="v1,v2")
    assert paired_answers(*sources) == [("x", "y")]
