"""Memory and time as runs grow, with a free comparator and the sources on disk."""

import json

import psutil

from .rig import ANSWER_BYTES, MEGABYTE, compare_command, measure, peer_command, rig, show, write_pairs


def one_run(fleet, count, answer_bytes):
    paths = write_pairs(fleet.folder, count, answer_bytes=answer_bytes)
    client, run_id = fleet.server.client, f"size-{count}"
    idle, peak, worker = client.info("memory")["used_memory"], 0, 0
    pair_bytes = 0

    def sample():
        nonlocal peak, worker, pair_bytes
        memory = client.info("memory")
        peak = max(peak, memory["used_memory"] - memory["mem_aof_buffer"] - memory["mem_clients_normal"])
        worker = max(worker, *(psutil.Process(process.pid).memory_info().rss for process in fleet.workers))
        if not pair_bytes and fleet.state(run_id).get("status") == "running":
            pairs = client.hmget(f"{fleet.namespace}:run:{run_id}:pairs", range(2000))
            pair_bytes = sum(map(len, pairs)) / len(pairs)

    cost = measure(
        compare_command(paths, "--comparator", "shorter", "--run-id", run_id), fleet.folder, fleet.env, sample
    )
    with (fleet.folder / "runs" / f"{run_id}.json").open() as saved:
        assert sum('"key": "shorter"' in line and bool(json.loads(line.rstrip(",\n"))) for line in saved) == count
    return paths, cost, worker / MEGABYTE, (peak - idle) / count - pair_bytes, pair_bytes


def main(counts=(10_000, 100_000), answer_bytes=ANSWER_BYTES):
    rows = []
    with rig(workers=2, slots=8) as (fleet, _):
        for count in counts:
            paths, ours, worker, overhead, pair_bytes = one_run(fleet, count, answer_bytes)
            theirs = measure(peer_command(*paths, "free"), fleet.folder, meanwhile=lambda: None)
            times = (
                f"{ours.seconds:.0f}",
                f"{1000 * ours.seconds / count:.2f}",
                f"{1000 * theirs.seconds / count:.2f}",
            )
            memory = (f"{ours.peak_megabytes:.0f}", f"{theirs.peak_megabytes:.0f}", f"{worker:.0f}")
            rows.append((f"{count:,}", *times, *memory, f"{pair_bytes:.0f}", f"{overhead:.0f}"))
    headings = ("Cases", "Seconds", "ms a case", "AG2, ms a case", "Controller, MB", "AG2, MB", "A worker, MB")
    show("Growing runs", (*headings, "Redis: a pair, bytes", "Redis: the rest, bytes a case"), rows)


def million():
    main([1_000_000], answer_bytes=200)
