"""Context, conversations and other inputs reach every form of variant."""

import json

import pytest
from ag2 import Agent
from ag2.events import ModelRequest, ToolCallEvent

from pairwise_workers import InputError, export_answers, prompt_variant, run_pairwise
from pairwise_workers.model.answers import answers
from pairwise_workers.report.task_view import transcript
from pairwise_workers.sources import open_source
from tests.support.parts import weather
from tests.support.provider import Reply, verdict
from tests.variants.test_forms import SHORT, pairs_of


def said(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def contents(body):
    """Each message's role and text, whichever way the content is written."""
    texts = (
        m["content"] if isinstance(m["content"], str) else "".join(p["text"] for p in m["content"] or ())
        for m in body["messages"]
    )
    return [(message["role"], text) for message, text in zip(body["messages"], texts, strict=True)]


@pytest.fixture
def run(fleet, tmp_path):
    def run(suite, a, b, comparators=("shorter",), **arguments):
        return run_pairwise(
            suite,
            variant_a=a,
            variant_b=b,
            comparators=comparators,
            store_dir=tmp_path,
            settings=fleet.settings,
            **arguments,
        )

    return run


async def test_context_reaches_both_variants_and_an_unread_column_neither(run, models, service, tmp_path):
    (tmp_path / "suite.csv").write_text("question,passage,worked_solution\nWho?,Ada wrote it.,It is Ada\n")
    result = await run(tmp_path / "suite.csv", Agent("agent", config=models.config()), service.url, [models.judge()])
    assert contents(models.asked()[0])[-1] == ("user", "passage:\nAda wrote it.\n\nWho?")
    assert service.bodies[0]["input"] == "Who?" and service.bodies[0]["inputs"] == {"passage": "Ada wrote it."}
    assert "It is Ada" not in json.dumps([service.bodies, [call.body for call in models.calls]])
    assert any("not used: " in note and "worked_solution" in note for note in result.facts.inputs.notes)


async def test_a_template_and_a_system_prompt_place_any_column_and_the_judge_sees_it(run, models, tmp_path):
    (tmp_path / "suite.csv").write_text(
        "question,context,Reply Language,level\nWho {level}?,Ada wrote it.,Danish,easy\n"
    )
    a = prompt_variant(
        models.config("a"),
        system='Use {{reply_language}}. Write {"ok": true} or {answer}.',
        template="{question} [{context}]",
    )
    b = prompt_variant(models.config("b"), template="No help: {input}")
    result = await run(tmp_path / "suite.csv", a, b, [models.judge()])
    assert sorted(map(contents, models.asked())) == [
        [("system", 'Use Danish. Write {"ok": true} or {answer}.'), ("user", "Who {level}? [Ada wrote it.]")],
        [("user", "No help: Who {level}?")],
    ]
    assert "Reply Language:\nDanish" in models.judged()[0].prompt and "easy" not in models.judged()[0].prompt
    notes = " ".join(result.facts.inputs.notes)
    assert (
        "has {answer}, and the suite has no such column" in notes
        and "openai/b is not sent all that a judge sees" in notes
    )
    with pytest.raises(InputError, match="asks for 'contxt'.*'context'"):
        await run(tmp_path / "suite.csv", a, prompt_variant(models.config(), template="{contxt} {input}"))


async def test_other_inputs_of_a_task_are_sent_and_a_function_that_cannot_see_them_is_named(run):
    suite = [{"inputs": {"input": "Price?", "tier": "gold"}}]
    result = await run(suite, SHORT, "tests.support.functions:echo")
    assert json.loads(answers(pairs_of(result)[0].b)[0]) == {
        "question": "Price?",
        "inputs": {"input": "Price?", "tier": "gold"},
        "messages": said("tier:\ngold\n\nPrice?"),
    }
    assert any(f"{SHORT} is not sent all that a judge sees: tier" in note for note in result.facts.inputs.notes)


async def test_every_turn_is_played_with_the_variants_own_history(run, models, service):
    def function(messages):
        return f"f{len(messages)}"

    suite = [{"turns": ["One?", "Two?", "Three?"]}]
    agent, prompt = (
        Agent("agent", "A", config=models.config("agent")),
        prompt_variant(models.config("prompt"), system="P"),
    )
    result = await run(suite, agent, prompt, [models.judge()])
    for model, own in (("agent", "A"), ("prompt", "P")):
        last = [contents(body) for body in models.asked() if body["model"] == model][-1]
        assert [text for _, text in last] == [own, "One?", f"{own} > One?", "Two?", f"{own} > Two?", "Three?"]
    assert models.judged()[0].answers == ("A > One?\nA > Two?\nA > Three?", "P > One?\nP > Two?\nP > Three?")
    assert result.usage.by_variant["a"].calls == result.usage.by_variant["b"].calls == 3

    [pair] = pairs_of(await run(suite, function, service.url))
    assert answers(pair.a) == ["f1", "f3", "f5"]
    assert service.bodies[1] == {
        "task_id": "task-0000",
        "input": "Two?",
        "messages": said("One?", "Served: One?", "Two?"),
    }


async def test_a_suite_of_messages_arrives_as_messages(run, models):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    looked = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "found"},
    ]
    earlier = [*said("One?"), *looked, *said("", "1", "Two?")[1:]]
    suites = (
        [{"messages": [{"role": "system", "content": "Task's."}, *earlier]}],
        [{"inputs": {"messages": [{"role": "system", "content": "Task's."}, *earlier]}}],
        [{"input": "Two?", "system": "Task's.", "history": earlier[:-1]}],
    )
    for suite in suites:
        models.calls.clear()
        await run(suite, Agent("agent", "Own.", config=models.config()), prompt_variant(models.config(), system="Own."))
        for body in models.asked():
            (_, system), *rest = contents(body)
            assert system.split() == ["Own.", "Task's."] and body["messages"][2]["tool_calls"] == [call]
            assert rest == [
                ("user", "One?"),
                ("assistant", ""),
                ("tool", "found"),
                ("assistant", "1"),
                ("user", "Two?"),
            ]
        assert len(models.asked()) == 2


async def test_tool_calls_stay_with_their_turn(run, provider, tmp_path):
    def script(call):
        if call.answers[0]:
            return verdict("tie")
        if call.body["messages"][-1]["role"] == "user" and "Oslo" in str(call.body["messages"][-1]):
            function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
            return Reply(
                None, "tool_calls", message={"tool_calls": [{"id": "c1", "type": "function", "function": function}]}
            )
        return "Fine."

    provider.script = script
    [pair] = pairs_of(
        result := await run(
            [{"turns": ["Hello", "Oslo?", "Thanks"]}],
            SHORT,
            Agent("a", config=provider.config(), tools=[weather]),
            [provider.judge(include_trace=True)],
        )
    )
    kinds = [type(event) for event in pair.b.events if isinstance(event, (ModelRequest, ToolCallEvent))]
    assert kinds == [ModelRequest, ModelRequest, ToolCallEvent, ModelRequest] and answers(pair.b) == ["Fine."] * 3
    assert "turn 2: called weather" in provider.calls[-1].prompt
    assert [len(turn.answers[1].tool_calls) for turn in transcript(pair).turns] == [0, 1, 0]
    exported = open_source(export_answers(result, tmp_path / "b.jsonl", side="b"))
    [again] = [await exported.load(ref) async for ref in exported.list()]
    assert [type(event) for event in again.events if isinstance(event, (ModelRequest, ToolCallEvent))] == kinds


async def test_a_crash_in_a_later_turn_loses_the_task(run, models):
    def fragile(question):
        return {"One?": "1"}[question]

    result = await run([{"turns": ["One?", "Two?"]}], SHORT, fragile, ["shorter", models.judge()])
    assert [case.winner for case in result.cases] == ["a", "a"] and not models.calls
    assert result.variant_errors["b"] == ["task-0000"]
