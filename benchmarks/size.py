"""Memory and time as runs grow, with a free comparator, the sources on disk and a folder for storage."""

import json
import sys

import psutil

from tests.support.servers import PAIRWISE

from .rig import ANSWER_BYTES, MEGABYTE, compare_command, measure, peer_command, rig, show, write_pairs

OPEN = "import sys, pairwise_workers; print(pairwise_workers.load_result(sys.argv[1]).summary())"


def one_run(fleet, count, answer_bytes):
    paths = write_pairs(fleet.folder, count, answer_bytes=answer_bytes)
    client, run_id = fleet.server.client, f"size-{count}"
    idle, redis, worker = client.info("memory")["used_memory"], 0, 0

    def sample():
        nonlocal redis, worker
        memory = client.info("memory")
        redis = max(redis, memory["used_memory"] - memory["mem_aof_buffer"] - memory["mem_clients_normal"] - idle)
        worker = max(worker, *(psutil.Process(process.pid).memory_info().rss for process in fleet.workers))

    command = compare_command(paths, "--comparator", "shorter", "--run-id", run_id)
    ours, saved = measure(command, fleet.folder, fleet.env, sample), fleet.folder / "runs" / f"{run_id}.json"
    with saved.open() as lines:
        assert sum('"key": "shorter"' in line and bool(json.loads(line.rstrip(",\n"))) for line in lines) == count
    opening, reporting, theirs = (
        measure(command, fleet.folder, meanwhile=lambda: None)
        for command in ([sys.executable, "-c", OPEN, saved], [*PAIRWISE, "report", saved], peer_command(*paths, "free"))
    )
    peaks = [cost.peak_megabytes for cost in (ours, opening, reporting, theirs)]
    return [1000 * ours.seconds / count, 1000 * theirs.seconds / count], [*peaks, worker / MEGABYTE, redis / MEGABYTE]


def main(counts=(10_000, 100_000), answer_bytes=ANSWER_BYTES):
    with rig(workers=2, slots=8, storage="folder") as (fleet, _):
        found = [one_run(fleet, count, answer_bytes) for count in counts]
    rows = [
        (f"{count:,}", *(f"{time:.2f}" for time in times), *(f"{peak:.0f}" for peak in peaks))
        for count, (times, peaks) in zip(counts, found, strict=True)
    ]
    ratios = (f"{large / small:.2f}" for small, large in zip(found[0][1], found[-1][1], strict=True))
    headings = (
        "Cases",
        "ms a case",
        "AG2",
        "Controller, MB",
        "Opening the result",
        "Reporting",
        "AG2",
        "A worker",
        "Redis",
    )
    show("Growing runs", headings, [*rows, ("Times", "", "", *ratios)])


def million():
    main([10_000, 1_000_000], answer_bytes=200)
