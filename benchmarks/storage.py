"""Large traces: more than Redis holds, the time to read and upload them, and the disk that they take."""

import json
import subprocess
import sys
import time

from tests.support.servers import PAIRWISE, environment

from .rig import MEGABYTE, compare_command, judge_flags, measure, rig, show, start, write_pairs

ANSWER_BYTES = 100_000
PARSE = "import json, sys\nfor path in sys.argv[1:]:\n  for line in open(path): json.loads(line)"


def megabytes(*paths):
    files = (file for path in paths for file in ([path] if path.is_file() else path.rglob("*")))
    return sum(file.stat().st_size for file in files if file.is_file()) / MEGABYTE


def larger_than_redis(gigabytes=4):
    """A judged run starts again and again beside the large one, and is timed alone first."""
    with rig(workers=2, slots=8, delay=0.02, storage="s3", redis=("--maxmemory", "128mb")) as (fleet, provider):
        count = gigabytes * 2**30 // (2 * ANSWER_BYTES)
        large, client = write_pairs(fleet.folder, count, answer_bytes=ANSWER_BYTES), fleet.server.client
        (beside := fleet.folder / "beside").mkdir()
        small = compare_command(write_pairs(beside, 200), *judge_flags(provider), "--no-cache")
        alone = [measure(small, beside, fleet.env).seconds for _ in range(2)][-1]

        began, meanwhile = time.monotonic(), []
        controller = start(
            compare_command(large, "--comparator", "shorter", "--run-id", "large"), fleet.folder, fleet.env
        )
        while controller.poll() is None:
            meanwhile.append(measure(small, beside, fleet.env).seconds)
            time.sleep(3)
        seconds, result = time.monotonic() - began, json.loads((fleet.folder / "runs" / "large.json").read_text())
        assert (controller.returncode, result["status"], len(result["cases"])) == (0, "complete", count)
        assert "errorstat_OOM" not in client.info("errorstats")
        peak = client.info("memory")["used_memory_peak"] / MEGABYTE
        row = (f"{megabytes(*large):,.0f}", f"{count:,}", f"{seconds:.0f}", f"{peak:.0f}", len(meanwhile))
    headings = ("Traces, MB", "Cases", "Seconds", "Redis's peak, MB", "Runs beside it", "Their slowest, s", "Alone, s")
    show("On S3, with a Redis of 128 MB", headings, [(*row, f"{max(meanwhile):.1f}", f"{alone:.1f}")])


def upload():
    """Until `--detach` returns, less the same for one pair. The peer parses each line, and keeps nothing."""
    rows = []
    for storage in ("folder", "s3"):
        with rig(workers=0, slots=0, storage=storage) as (fleet, _):

            def seconds(paths, fleet=fleet):
                ours = measure(compare_command(paths, "--comparator", "shorter", "--detach"), fleet.folder, fleet.env)
                return ours.seconds, measure([sys.executable, "-c", PARSE, *paths], fleet.folder).seconds

            time.sleep(15 if storage == "s3" else 0)  # SeaweedFS holds writes back for this long after its start.
            start_up = seconds(write_pairs(fleet.folder, 1))
            for answer_bytes in (10_000, ANSWER_BYTES):
                paths = write_pairs(fleet.folder, 2**30 // (2 * answer_bytes), answer_bytes=answer_bytes)
                ours, peer = (whole - empty for whole, empty in zip(seconds(paths), start_up, strict=True))
                rows.append((storage, f"{answer_bytes // 1000} KB", f"{ours:.1f}", f"{peer:.1f}", f"{ours / peer:.1f}"))
                for path in paths:
                    path.unlink()
    show("Reading and uploading 1 GB", ("Storage", "Answers", "Seconds", "A plain parse", "Times"), rows)


def disk():
    """The baseline is each answer compressed by itself, as the run's file does."""
    from pairwise_workers.model.packing import pack_small

    with rig(workers=0, slots=0) as (fleet, _):
        paths = write_pairs(fleet.folder, 1000, answer_bytes=ANSWER_BYTES)
        command = [*PAIRWISE, "compare", *paths, "--comparator", "shorter"]
        subprocess.run(command, cwd=fleet.folder, env=environment(), check=True, capture_output=True)
        answers = (json.loads(line)["output"] for path in paths for line in path.read_text().splitlines())
        once, kept = sum(len(pack_small([answer])) for answer in answers) / MEGABYTE, megabytes(fleet.folder / "runs")
        row = (f"{megabytes(*paths):.0f}", f"{once:.0f}", f"{kept:.0f}", f"{kept / once:.2f}")
    show("Disk after an embedded run", ("Input, MB", "Compressed once", "The store folder", "Times"), [row])
