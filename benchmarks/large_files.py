"""Reading large files: time is linear in their size, and memory does not depend on the size of the answers.

    python benchmarks/large_files.py [--megabytes 1024] [--formats jsonl json csv gzip otlp]

Each file is indexed, and then every trace is loaded in a shuffled order, as side B is. The peer is what a script would
do with the standard library: parse the whole file, keep it in memory, and build the same traces. Every measurement has
a process of its own, so that its peak memory is its own. TMPDIR needs free space for twice the size.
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
from pairwise_workers.sources import open_source

FORMATS = ("jsonl", "json", "csv", "gzip", "otlp")
ANSWER_BYTES = 20_000
MEGABYTE = 2**20

Row = dict[str, Any]


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    characters: int


def rows(count: int, answer_bytes: int) -> Iterator[Row]:
    chance = random.Random(0)
    words = [chance.randbytes(3).hex() for _ in range(5000)]
    text = " ".join(chance.choices(words, k=100_000 + answer_bytes // 7))
    for number in range(count):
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
        parsed = csv.DictReader(file) if kind == "csv" else json.load(file) if kind == "json" else map(json.loads, file)
        records = list(map(from_otlp, parsed) if kind == "otlp" else parsed)
    random.Random(0).shuffle(records)
    events = ([ModelRequest([TextInput(row["input"])]), ModelResponse(ModelMessage(row["output"]))] for row in records)
    return sum(len(final_answer(Trace(events=pair, exception=None, duration_ms=0)) or "") for pair in events)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (MEGABYTE if sys.platform == "darwin" else 1024)


def timed(reader: Callable[[Path, str], int], path: Path, kind: str) -> Measurement:
    before, start = peak_megabytes(), time.perf_counter()
    characters = reader(path, kind)
    return Measurement(time.perf_counter() - start, peak_megabytes() - before, characters)


def measure(reader: Callable[[Path, str], int], path: Path, kind: str) -> Measurement:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(timed, (reader, path, kind))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1024, help="the size of the largest file")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    count = arguments.megabytes * MEGABYTE // ANSWER_BYTES
    # Against the last: a quarter of the records shows how time grows, and a tenth of each answer how memory does.
    shapes = ((count // 4, ANSWER_BYTES), (count, ANSWER_BYTES // 10), (count, ANSWER_BYTES))

    print("| Format | Records | Answers, MB | Time, s | Time / peer | Added memory, MB | Memory / peer |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "answers"
        for kind in arguments.formats:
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


if __name__ == "__main__":
    main()
