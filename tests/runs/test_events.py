import json
from collections import Counter

from ag2.stream import MemoryStream

from pairwise_workers import attach, evaluate_pairwise, run_pairwise, submit
from tests.support.parts import part
from tests.support.samples import longer_wins, sources, suite
from tests.support.servers import until


def recording(on_event=lambda event: None):
    stream, events = MemoryStream(), []

    async def record(event):
        events.append(event)
        on_event(event)

    stream.subscribe(record)
    return stream, events


def kinds(events):
    return [type(event).__name__ for event in events]


async def test_the_stream_and_an_outside_subscriber_see_every_event_once(fleet, tmp_path):
    outside = fleet.server.client.pubsub()
    outside.subscribe(f"{fleet.namespace}:watched:events")
    assert outside.get_message(timeout=10)["type"] == "subscribe"
    file_was_there = []
    stream, events = recording(lambda event: file_was_there.append((tmp_path / "watched.json").exists()))

    result = await evaluate_pairwise(
        *sources(300),
        comparators=[part("Longer", trouble={"t7": "raise"})],
        store_dir=tmp_path,
        run_id="watched",
        label="nightly",
        stream=stream,
        settings=fleet.settings,
    )

    expected = Counter(pair for pair in longer_wins(300) if pair[0] != "t7")
    assert kinds([events[0], events[-1]]) == ["PairwiseStarted", "PairwiseCompleted"]
    assert (events[0].total, events[-1].result, file_was_there[-1]) == (300, result, True)
    assert Counter(kinds(events[1:-1])) == {"PairwiseCompared": 299, "PairwiseFailed": 1}
    assert Counter((event.task_id, event.winner) for event in events if hasattr(event, "winner")) == expected

    published = [json.loads(outside.get_message(timeout=10)["data"]) for _ in range(302)]
    run = {"run_id": "watched", "label": "nightly"}
    assert outside.get_message(timeout=0.1) is None
    assert published[0] == {"type": "PairwiseStarted", **run, "variant_a": "A", "variant_b": "B", "total": 300}
    assert published[-1] == {"type": "PairwiseCompleted", **run, "status": "complete", "done": 299, "failed": 1}
    assert Counter((event["task_id"], event["winner"]) for event in published if "winner" in event) == expected
    assert [event for event in published if event["type"] == "PairwiseFailed"] == [
        {"type": "PairwiseFailed", **run, "task_id": "t7", "key": "longer", "kind": "error"}
        | {"message": "ValueError: cannot compare t7", "attempts": 1}
    ]


async def test_run_pairwise_sends_no_event_for_a_trace(fleet):
    stream, events = recording()
    await run_pairwise(
        suite(2),
        variant_a=part("terse"),
        variant_b=part("thorough"),
        comparators=["shorter"],
        stream=stream,
        settings=fleet.settings,
    )
    assert kinds(events) == ["PairwiseStarted", "PairwiseCompared", "PairwiseCompared", "PairwiseCompleted"]


async def test_a_listener_that_joins_late_or_after_the_end_gets_every_case_once(fleet):
    run = await submit(*sources(60), comparators=[part("Longer", delay=0.05)], concurrency=3, settings=fleet.settings)
    await until(lambda: fleet.decided(run.id) >= 10)
    for _ in ("midway", "after the end"):
        events = [event async for event in (await attach(run.id, settings=fleet.settings)).events()]
        assert sorted((event.task_id, event.winner) for event in events[1:-1]) == sorted(longer_wins(60))
