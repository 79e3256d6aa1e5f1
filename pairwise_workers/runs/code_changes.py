"""Noticing that the code behind a run's refs has changed since it began."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from ..model.code import Digests, combined, loaded_otherwise, note_imports, source_digests
from ..model.errors import InputError
from ..model.provenance import ComparatorInfo, Provenance, VariantInfo
from ..model.spec import Column, RunSpec
from ..model.text import shorten

Info = TypeVar("Info", ComparatorInfo, VariantInfo)


def code_of(columns: Iterable[Column]) -> dict[str, Digests]:
    """The source behind the refs as it is on this machine now, by the ref's module."""
    code = {module: source_digests(module) for module in {column.ref.module for column in columns if column.ref}}
    for digests in code.values():
        loaded_otherwise(digests)  # Notes what this process has imported, in case it later runs the code itself.
    note_imports()
    return code


def all_digests(code: dict[str, Digests]) -> Digests:
    return {name: digest for digests in code.values() for name, digest in digests.items()}


def continued(spec: RunSpec, before: Provenance, now: Provenance) -> Provenance:
    """The provenance of a run that exists and goes on. Outcomes of earlier code must not pass for those of the new."""
    if (changed := list(_changed(before, now))) and not spec.options.allow_changed_code:
        raise InputError(
            f"The code behind {' and '.join(changed)} has changed since run {spec.run_id!r} began, so its outcomes "
            "are those of other code. Choose another run id. If it differs on purpose, as when a comparator was "
            "mended to retry its failures, use --allow-changed-code (allow_changed_code=True in RunOptions)."
        )
    may_differ = before.code_may_differ or (spec.options.allow_changed_code and bool(spec.code))
    return now.model_copy(update={"code_may_differ": may_differ})


def with_code(provenance: Provenance, spec: RunSpec, code: dict[str, Digests]) -> Provenance:
    """The same, with the digests of this code."""
    comparators, variants = dict(provenance.comparators), dict(provenance.variants)
    for column in spec.comparators:
        if column.key in comparators:
            comparators[column.key] = with_ref(comparators[column.key], column, code)
    for column in spec.variants:
        if column.key in variants:
            variants[column.key] = with_ref(variants[column.key], column, code)
    return provenance.model_copy(update={"comparators": comparators, "variants": variants})


def _changed(before: Provenance, now: Provenance) -> Iterator[str]:
    earlier = {info.ref: info.digest for info in _infos(before) if info.digest}
    yield from {str(info.ref): None for info in _infos(now) if earlier.get(info.ref, info.digest) != info.digest}


def _infos(provenance: Provenance) -> list[ComparatorInfo | VariantInfo]:
    return [*provenance.variants.values(), *provenance.comparators.values()]


def with_ref(info: Info, column: Column, code: dict[str, Digests]) -> Info:
    if (ref := column.ref) is None:
        return info
    arguments = ", ".join(f"{name}={value!r}" for name, value in sorted(ref.kwargs.items()))
    written = shorten(f"{ref.target}({arguments})", 500) if arguments else ref.target
    return info.model_copy(update={"ref": written, "digest": combined(code[ref.module]) or info.digest})
