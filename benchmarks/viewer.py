"""How long the viewer's pages take, and how much memory its server needs, as a run grows.

For other sizes: python -m benchmarks.viewer 10000 100000
"""

import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

import httpx2
from ag2.eval import Task

from pairwise_workers.model.codec import Pair, encode_pair
from pairwise_workers.model.outcome import Decider, Failure, Judging
from pairwise_workers.results.result import PairwiseResult, RunFacts
from pairwise_workers.results.rows import Decided, Row
from pairwise_workers.results.table import Table
from pairwise_workers.storage.run_file import RunFile, run_file_path
from tests.support.samples import trace
from tests.support.servers import PAIRWISE, environment

from .rig import MEGABYTE, peak_megabytes, show

ROUNDS = 21
RARE = 60
"""Tasks with the rare word, and tasks that failed. It is the same at every size, so that every list has a full page."""
PLANTED = {0: " w1 w2", 1: " needle w9 w1 w2 w3 w4 w5 w6 w100 w101 w102 w103 w104" + " w1" * 7}
"""In the tasks that failed, and in those after them."""
WORDS = [f"w{rank}" for rank in range(1, 20_001)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
PICKS = {"a": ("first", "second"), "b": ("second", "first"), "tie": ("first", "first")}


def pages(count):
    run = "/runs/large"
    return {
        "The list of runs": "/",
        "The verdict and the first cases": run,
        "Filtered by outcome and tag": f"{run}?outcome=a&tag=topic-3",
        "Filtered for the few failures": f"{run}?outcome=failed",
        "The last page of a filter": f"{run}?outcome=b&start={count - 200}",
        "A search for a common word": f"{run}?q=w1",
        "The last page of that": f"{run}?q=w1&start={count - 200}",
        "A search for a rare word": f"{run}?q=needle",
        "A search for a common phrase": f'{run}?q="w2 w3"',
        "A common word among the failures": f"{run}?q=w1&outcome=failed",
        "One task": f"{run}/tasks/task-{count - 500}?outcome=a",
        "One task, within a search": f"{run}/tasks/task-{count - 500}?q=w1",
        "A prefix of a hundred words": f"{run}?q=w99*",
        "A prefix of every word": f"{run}?q=w*",
        "A rare phrase of common words": f'{run}?q="w1 w2 w3 w4 w5 w6"',
        "The commonest word, seven times over": f'{run}?q="w1 w1 w1 w1 w1 w1 w1"',
        "A rare word, then a prefix of a thousand words": f"{run}?q=needle-w9*",
        "Common words that few tasks share": f"{run}?q=w1 w2 w100 w101 w102 w103 w104",
        "A common phrase among the failures": f'{run}?q="w1 w2"&outcome=failed',
    }


def write_run(folder, count):
    """As a judged run leaves it. The words follow Zipf's law, and an answer has about 200 bytes."""
    chance, file, step = random.Random(0), RunFile.draft(folder), count // RARE

    def text(words):
        return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=words))

    def rows():
        pairs = []
        for number in range(count):
            task = Task(task_id=f"task-{number}", inputs={"input": text(12)}, tags=(f"topic-{number % 8}",))
            a, b = text(40), text(40) + PLANTED.get(number % step, "")
            pairs.append((number, encode_pair(Pair(index=number, task=task, a=trace(a), b=trace(b)))[0]))
            if len(pairs) == 1000 or number == count - 1:
                file.add_pairs(pairs)
                pairs.clear()
            winner = chance.choice(("a", "b", "b", "tie"))
            cell = Decided(
                task.task_id, "judge", winner, text(15), {}, text(15), Judging(Decider.JUDGE, "a", PICKS[winner])
            )
            cell = cell if number % step else Failure(task.task_id, "judge", "timeout", "No reply.", 6)
            yield Row(task.task_id, [cell], number, task.tags, len(a), len(b))

    names = {"run_id": "large", "variant_a": "old", "variant_b": "new", "created_at": "2026-01-01T00:00:00+00:00"}
    table, facts = Table(["judge"], rows()), RunFacts(fingerprint="2-0")
    PairwiseResult(**names, keys=("judge",), duration_ms=1, n_pairs=count, table=table, facts=facts).save(folder)
    file.set({"fingerprint": facts.fingerprint})
    file.finish_pairs()
    file.publish(run_file_path(folder, "large"))


def seconds(client, path):
    """Until the page itself is there, and not one that tells of progress."""
    began = time.perf_counter()
    while (response := client.get(path)).status_code == 202:
        time.sleep(1)
    ended = time.perf_counter()
    assert response.status_code == 200 and "No task matches" not in response.text, (path, response.text[-500:])
    return ended - began


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / MEGABYTE


def main(counts=(10_000, 1_000_000)):
    with ExitStack() as stack:
        clients, servers, once = [], [], []
        for count in counts:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            write_run(folder, count)
            command = [*PAIRWISE, "view", folder, "--port", "0"]
            server = stack.enter_context(
                subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True)
            )
            stack.callback(server.terminate)
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            client = stack.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=600))
            waits = [seconds(client, path) for path in ("/runs/large", "/runs/large?q=w1")]
            once.append([*waits, megabytes(folder.glob("large.*")), megabytes((folder / ".pairwise-view").rglob("*"))])
            clients.append(client)
            servers.append(server)
        rows = []
        for name in pages(0):
            # The sizes take turns, since the machine's speed varies.
            rounds = [
                [seconds(one, pages(n)[name]) for one, n in zip(clients, counts, strict=True)] for _ in range(ROUNDS)
            ]
            rows.append((f"{name}, ms", [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]))
        rows.append(("The server's peak memory, with indexing, MB", [peak_megabytes(one.pid) for one in servers]))
    names = "Indexing the cases, once, s", "Indexing the texts, once, s", "The run's files, MB", "The index, MB"
    rows += zip(names, zip(*once, strict=True), strict=True)
    show(
        "The viewer",
        ("`viewer`", *(f"{count:,} cases" for count in counts), "Times"),
        [(name, *(f"{one:,.1f}" for one in found), f"{found[-1] / found[0]:.2f}") for name, found in rows],
    )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or (10_000, 1_000_000))
