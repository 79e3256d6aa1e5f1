"""Synthetic results, written as a finished run would leave them."""

import json
import random
from dataclasses import dataclass, field

import pytest
from ag2.eval import PairwiseCase, Task

from pairwise_workers.model.codec import Pair, encode_pair
from pairwise_workers.model.options import RunOptions
from pairwise_workers.model.outcome import Failure
from pairwise_workers.model.spec import Column, Inputs, RunSpec
from pairwise_workers.results.assemble import assemble
from pairwise_workers.results.result import PairInfo, PairwiseResult, RunFacts
from pairwise_workers.storage.run_file import RunFile, run_file_path
from tests.support.samples import SHARED_DATA, trace

needs_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public data is not in ../shared/data")


@dataclass
class Made:
    """One pair. `marks` has a letter for each key, and `orders` and `reasons` belong to the first key."""

    marks: str
    task_id: str | None = None
    tags: tuple = ()
    question: str = "What is it?"
    a: str | None = "One answer."
    b: str | None = "Another answer."
    orders: tuple = ()
    reasons: tuple = (None, None)
    events_b: list = field(default_factory=list)
    shown_first: str | None = None
    detail: dict = field(default_factory=dict)
    detail_column: int = 0
    context: dict = field(default_factory=dict)
    traceback: str | None = None
    kind: str = "timeout"
    reference: str | dict | None = None
    events_a: list = field(default_factory=list)


def result_of(made, keys=("judge",), store_dir=None, n_pairs=None, shuffle=False, names=("A", "B"), **facts):
    """`made` is a list of `Made`, or of marks: "bbat" is four pairs under one key."""
    made = [Made(item) if isinstance(item, str) else item for item in made]
    positions = random.Random(1).sample(range(len(made)), len(made)) if shuffle else range(len(made))
    cases, failures, pairs, swapped, stored = [], [], [], {}, []
    for order, (position, item) in enumerate(zip(positions, made, strict=True)):
        task_id = item.task_id or f"t{order}"
        for key, mark in zip(keys, item.marks, strict=True):
            is_first = key == keys[0]
            if mark == "f":
                failures.append(
                    Failure(task_id, key, item.kind, item.reasons[0] or "No reply in 600 s.", 2, item.traceback)
                )
            elif mark != "-":
                if is_first and item.reasons[1]:
                    swapped[len(cases)] = item.reasons[1]
                detail = dict(zip(("order1", "order2"), item.orders, strict=False)) if is_first else {}
                if is_first and item.shown_first:
                    detail["shown_first"] = item.shown_first
                if key == keys[item.detail_column]:
                    detail |= item.detail
                winner = "tie" if mark == "t" else mark
                cases.append(PairwiseCase(task_id, key, winner, item.reasons[0] if is_first else None, detail))
        if item.marks.strip("-"):
            lengths = (None if answer is None else len(answer) for answer in (item.a, item.b))
            pairs.append(PairInfo(task_id, item.marks, position, item.tags, *lengths))
        if store_dir:
            inputs = {"input": item.question, **item.context}
            reference = {"answer": item.reference} if isinstance(item.reference, str) else item.reference
            task = Task(task_id=task_id, inputs=inputs, reference_outputs=reference, tags=item.tags)
            pair = Pair(
                index=order, task=task, a=trace(item.a, events=item.events_a), b=trace(item.b, events=item.events_b)
            )
            stored.append((position, encode_pair(pair)[0]))
    result = PairwiseResult(
        run_id="made",
        cases=tuple(cases),
        failures=tuple(failures),
        pairs=tuple(pairs),
        swapped_reasoning=swapped,
        variant_a=names[0],
        variant_b=names[1],
        keys=keys,
        created_at="2026-01-02T03:04:05+00:00",
        duration_ms=1,
        n_pairs=n_pairs or len(made),
        store_dir=store_dir,
        facts=RunFacts(fingerprint="2-f00d", **facts),
    )
    if store_dir:
        file = RunFile.draft(store_dir)
        file.set({"fingerprint": "2-f00d"})
        file.add_pairs(stored)
        file.finish_pairs()
        file.publish(run_file_path(store_dir, "made"))
        result.save()
    return result


def described_inputs(missing):
    """With all that a run records of what it judged, for the keys "judge" and "short"."""
    provenance = {
        "comparators": {
            "judge": {"criterion": "Which is kinder?", "model": "judge-model"},
            "short": {"measures": "Length."},
        },
        "variants": {
            "a": {"file": "old.jsonl"},
            "b": {"ref": "agents:new", "digest": "c0de" * 4, "prompt": "Be brief."},
        },
        "suite": "tasks.csv",
        "git_commit": "0123456789abcdef",
    }
    unmatched = {"a": [f"lost{n}" for n in range(missing)], "b": []}
    return Inputs.model_validate({"provenance": provenance, "unmatched": unmatched})


def llmbar(judge):
    """LLMBar's Natural set with one judge's recorded verdicts, and the gold winners that its authors gave."""
    made, gold = [], []
    for item in json.loads((SHARED_DATA / "llmbar/Natural" / judge / "Vanilla/result.json").read_text()):
        straight, swapped = (item["results"][0][f"swap = {swap}"] for swap in (False, True))
        winners = straight["winner"], swapped["winner"]
        mark = "f" if None in winners else {("1", "1"): "a", ("2", "2"): "b"}.get(winners, "t")
        orders = "first" if winners[0] == "1" else "second", "first" if winners[1] == "2" else "second"
        texts = {"question": item["input"], "a": item["output_1"], "b": item["output_2"]}
        made.append(Made(mark, orders=orders, reasons=(straight["completion"][0], swapped["completion"][0]), **texts))
        gold.append("a" if int(item["label"]) == 1 else "b")
    return made, gold


def assembled(outcomes, pairs, keys=("judge",), store_dir=None):
    """A result as a run builds it. An outcome's unit is its position times the number of keys, plus its column."""
    names = dict.fromkeys(("run_id", "fingerprint", "created_at", "label", "variant_a", "variant_b"), "x")
    comparators = tuple(Column(key=key, kind="ref") for key in keys)
    spec = RunSpec(**names, pairs=pairs, variants=(), comparators=comparators, concurrency=1, options=RunOptions())
    return assemble(spec, outcomes, RunFacts(fingerprint="x"), 1, store_dir), spec
