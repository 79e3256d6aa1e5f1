"""Reading large files: time is linear in their size, and memory does not depend on it.

    python benchmarks/large_files.py [--megabytes 1024] [--formats jsonl json csv gzip otlp] [--pairs 1000000]

In the first table, each file is indexed, and then every trace is loaded in a shuffled order, as side B is. The peer is
what a script would do with the standard library: parse the whole file, keep it in memory, and build the same traces.

In the second, two JSON Lines files in different orders are opened and paired, and every pair is loaded, as a run does
before it uploads. The baseline only parses each line.

Times are CPU time. Every measurement has a process of its own, so that its peak memory is its own. TMPDIR needs free
space for twice the size.
"""

import argparse
import asyncio
import csv
import gzip
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ag2.eval import Trace
from ag2.events import ModelMessage, ModelRequest, ModelResponse, TextInput

from pairwise_workers.model.answers import final_answer
from pairwise_workers.sources import open_pair, open_source
from pairwise_workers.submission.loading import list_pairs, pairs_from_sources

FORMATS = ("jsonl", "json", "csv", "gzip", "otlp")
ANSWER_BYTES = 20_000
MEGABYTE = 2**20

Row = dict[str, Any]


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    characters: int


def rows(count: int, answer_bytes: int, stride: int = 1) -> Iterator[Row]:
    """A prime `stride` gives the same tasks in another order."""
    chance = random.Random(0)
    words = [chance.randbytes(3).hex() for _ in range(5000)]
    text = " ".join(chance.choices(words, k=100_000 + answer_bytes // 7))
    for number in (place * stride % count for place in range(count)):
        start = chance.randrange(len(text) - answer_bytes)
        yield {"task_id": str(number), "input": f"Question {number}", "output": text[start : start + answer_bytes]}


def as_otlp(row: Row) -> Row:
    values = {
        "ag2.eval.task_id": row["task_id"],
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.content": row["input"],
        "llm.output_messages.0.message.content": row["output"],
    }
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
    span = {"traceId": f"{int(row['task_id']) + 1:032x}", "spanId": "1" * 16, "attributes": attributes}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def from_otlp(export: Row) -> Row:
    attributes = export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"]
    task_id, _, question, answer = (attribute["value"]["stringValue"] for attribute in attributes)
    return {"task_id": task_id, "input": question, "output": answer}


def write(path: Path, kind: str, records: Iterator[Row]) -> None:
    with gzip.open(path, "wt", compresslevel=1) if kind == "gzip" else path.open("w", newline="") as file:
        if kind == "csv":
            writer = csv.DictWriter(file, ["task_id", "input", "output"])
            writer.writeheader()
            writer.writerows(records)
        elif kind == "json":
            file.writelines(("," if number else "[") + json.dumps(row) for number, row in enumerate(records))
            file.write("]")
        else:
            file.writelines(json.dumps(as_otlp(row) if kind == "otlp" else row) + "\n" for row in records)


def ours(path: Path, kind: str) -> int:
    async def load_all() -> int:
        source = open_source(path)
        refs = [ref async for ref in source.list()]
        random.Random(0).shuffle(refs)
        return sum([len(final_answer(await source.load(ref)) or "") for ref in refs])

    return asyncio.run(load_all())


def peer(path: Path, kind: str) -> int:
    csv.field_size_limit(sys.maxsize)
    with gzip.open(path, "rt") if kind == "gzip" else path.open(newline="") as file:
        read = csv.DictReader(file) if kind == "csv" else json.load(file) if kind == "json" else map(json.loads, file)
        records = list(map(from_otlp, read) if kind == "otlp" else read)
    random.Random(0).shuffle(records)
    events = ([ModelRequest([TextInput(row["input"])]), ModelResponse(ModelMessage(row["output"]))] for row in records)
    return sum(len(final_answer(Trace(events=pair, exception=None, duration_ms=0)) or "") for pair in events)


def paired(folder: Path, kind: str) -> int:
    async def load_all() -> int:
        a, b = open_pair(folder / "a", folder / "b")
        characters = 0
        async for pair in pairs_from_sources(a, b, await list_pairs(a, b), {}):
            characters += sum(len(final_answer(trace) or "") for trace in (pair.a, pair.b) if trace)
        return characters

    return asyncio.run(load_all())


def parsed(folder: Path, kind: str) -> int:
    with (folder / "a").open() as a, (folder / "b").open() as b:
        return sum(len(json.loads(line)["output"]) for file in (a, b) for line in file)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (MEGABYTE if sys.platform == "darwin" else 1024)


def timed(reader: Callable[[Path, str], int], path: Path, kind: str) -> Measurement:
    before, start = peak_megabytes(), time.process_time()
    characters = reader(path, kind)
    return Measurement(time.process_time() - start, peak_megabytes() - before, characters)


def measure(reader: Callable[[Path, str], int], path: Path, kind: str) -> Measurement:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(timed, (reader, path, kind))


def formats_table(megabytes: int, formats: list[str]) -> None:
    count = megabytes * MEGABYTE // ANSWER_BYTES
    # Against the last: a quarter of the records shows how time grows, and a tenth of each answer how memory does.
    shapes = ((count // 4, ANSWER_BYTES), (count, ANSWER_BYTES // 10), (count, ANSWER_BYTES))

    print("| Format | Records | Answers, MB | Time, s | Time / peer | Added memory, MB | Memory / peer |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "answers"
        for kind in formats:
            for records, answer_bytes in shapes:
                write(path, kind, rows(records, answer_bytes))
                mine, theirs = measure(ours, path, kind), measure(peer, path, kind)
                if not mine.characters == theirs.characters == records * answer_bytes:
                    sys.exit(f"{kind}: read {mine.characters} characters, and the peer {theirs.characters}")
                print(
                    f"| {kind} | {records:,} | {records * answer_bytes / MEGABYTE:,.0f} | {mine.seconds:.1f} "
                    f"| {mine.seconds / theirs.seconds:.1f} | {mine.megabytes:.0f} "
                    f"| {mine.megabytes / max(theirs.megabytes, 1):.2f} |",
                    flush=True,
                )


def pairs_table(megabytes: int, most_pairs: int) -> None:
    shapes = [(megabytes * MEGABYTE // 2 // size, size) for size in (100_000, 10_000)]
    print("\n| Pairs | An answer, bytes | Time, s | Time / plain parse | A pair, ms | Added memory, MB |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for pairs, answer_bytes in (*shapes, (10_000, 1500), (10_000, 100), (most_pairs, 100)):
            write(folder / "a", "jsonl", rows(pairs, answer_bytes))
            write(folder / "b", "jsonl", rows(pairs, answer_bytes, stride=15_485_863))
            mine, plain = measure(paired, folder, "jsonl"), measure(parsed, folder, "jsonl")
            if mine.characters != plain.characters:
                sys.exit(f"The pairs have {mine.characters} characters, and the files {plain.characters}")
            print(
                f"| {pairs:,} | {answer_bytes:,} | {mine.seconds:.1f} | {mine.seconds / plain.seconds:.1f} "
                f"| {mine.seconds / pairs * 1000:.2f} | {mine.megabytes:.0f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1024, help="the size of the largest input")
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    parser.add_argument("--pairs", type=int, default=1_000_000, help="the most pairs")
    arguments = parser.parse_args()
    formats_table(arguments.megabytes, arguments.formats)
    pairs_table(arguments.megabytes, arguments.pairs)


if __name__ == "__main__":
    main()
