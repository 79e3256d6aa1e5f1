"""LangSmith: an experiment's CSV and data frame, runs as the SDK gives them, and datasets as suites."""

from ..chat import is_messages
from ..values import as_text, plain
from .export_row import Row
from .exports import Export, Span

_EXAMPLE = ("id", "inputs", "outputs", "metadata", "split", "splits", "attachments", "created_at", "modified_at")
_UNFINISHED = ("error", "pending", "interrupted")


def _is_run(row: Row) -> bool:
    return row.has("run_type", "inputs") or row.has("inputs", "reference_example_id")


def _is_frame(row: Row) -> bool:
    return row.has("execution_time", "id") and bool(row.spread("inputs") or row.spread("input"))


def _is_experiment(row: Row) -> bool:
    return row.has("inputs", "outputs") and (row.has("run") or row.has("status", "latency") or row.has("repetition"))


def _is_dataset(row: Row) -> bool:
    if row.has("inputs", "outputs"):
        return row.has("dataset_id") or row.has_only(*_EXAMPLE)
    inputs, outputs = row.spread("input", "_"), row.spread("output", "_")
    is_all = all(name.casefold().startswith(("input_", "output_", "metadata")) or name == "id" for name in row.own)
    return bool(inputs and outputs) and is_all and "tokens" not in outputs


def _recognises(row: Row) -> bool:
    texts = [cell for name in ("inputs", "outputs") if isinstance(cell := row.find(name)[1], str) and cell]
    if texts and not any(text.lstrip().startswith("{") for text in texts):
        return False  # LangSmith's inputs and outputs are objects.
    return _is_run(row) or _is_frame(row) or _is_experiment(row) or (row.in_suite and _is_dataset(row))


def _span(row: Row) -> Span | None:
    experiment = row.get("session_id")
    return Span(as_text(row.get("id")), True, {}, experiment) if experiment and not row.get("parent_run_id") else None


def _convert(row: Row) -> bool:
    if row.get("parent_run_id"):
        return False
    if _is_run(row) or _is_frame(row):  # Here `id` is the run's, which no other experiment has.
        row.take("task_id", "reference_example_id", "example_id")
    else:
        row.take("task_id", "reference_example_id", "example_id", "run.reference_example_id", "id")
    if row.has_any("inputs", "input"):
        row.take_question("inputs", "input")
    else:
        row.put_question({key: row.structure(cell) for key, cell in row.spread("input", "_").items()}, "input_*")
        row.put_reference({key: row.structure(cell) for key, cell in row.spread("output", "_").items()}, "output_*")
    is_example = row.in_suite and not (_is_run(row) or _is_frame(row) or _is_experiment(row))
    row.take_reference("reference_outputs", "reference", *(["outputs"] if is_example else []))
    status = plain(as_text(row.get("status")))
    row.take_error("error", otherwise=f"the run's status is {status!r}" if status in _UNFINISHED else None)
    row.take_answer("outputs", always_wrapped=True)
    _take_model_call(row)
    row.take_context()
    row.take_context("metadata")
    row.take_experiment("session_id")
    row.take("variant", "session_name")
    row.take_duration("latency", "execution_time", unit_ms=1000)
    if "duration_ms" not in row.usual:
        row.take_time_between("start_time", "end_time")
    row.take("input_tokens", "prompt_tokens")
    row.take("output_tokens", "completion_tokens")
    row.take("repetition", "repetition")
    if _is_experiment(row) and not _is_run(row) and not row.in_suite:  # A user's own table may look like this too.
        row.keep_other_columns("id", "run", "status", "session_id", "tokens", "total_cost")
    return True


def _take_model_call(row: Row) -> None:
    """LangChain records a bare call of a model as a batch of one, with a list of replies to each prompt."""
    if is_messages(messages := row.get("inputs.messages.0")):
        row.put_question(messages, "inputs.messages")
    if isinstance(reply := row.get("outputs.generations.0.0"), dict):
        row.put_answer(reply.get("message") or reply.get("text"), "outputs.generations")


EXPORT = Export("langsmith", _recognises, _convert, ("runs", "examples"), _span)
