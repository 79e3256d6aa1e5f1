"""Recording what a run compares, and noticing when the code behind its refs has changed since."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ..comparators.registry import info_of
from ..model.code import Digests, combined, loaded_otherwise, source_digests
from ..model.errors import InputError
from ..model.provenance import ComparatorInfo, Provenance, VariantInfo
from ..model.secrets import redact
from ..model.spec import Column, RunSpec
from ..model.text import shorten
from ..sources import FileSource, FileSuite
from ..variants.variant import Variant
from ..worker.plan import ModelConfigs, listed
from .columns import Member

Info = TypeVar("Info", ComparatorInfo, VariantInfo)


def code_of(columns: Iterable[Column]) -> dict[str, Digests]:
    """The source behind the refs as it is on this machine now, by the ref's module."""
    code = {module: source_digests(module) for module in {column.ref.module for column in columns if column.ref}}
    for digests in code.values():
        loaded_otherwise(digests)  # Notes what this process has imported, in case it later runs the code itself.
    return code


def all_digests(code: dict[str, Digests]) -> Digests:
    return {name: digest for digests in code.values() for name, digest in digests.items()}


def provenance_of(
    members: list[Member],
    code: dict[str, Digests],
    model_config: ModelConfigs,
    sources: tuple[object, ...],
    suite: FileSuite | None,
) -> Provenance:
    comparators = {}
    variants = {
        side: VariantInfo(file=_file_name(source.path))
        for side, source in zip("ab", sources, strict=False)
        if isinstance(source, FileSource)
    }
    for member in members:
        key = member.column.key
        if isinstance(member.component, Variant):
            variants[key] = _with_ref(member.component.info(listed(model_config)), member.column, code)
        else:
            comparators[key] = _with_ref(info_of(member.component), member.column, code)
    commit, _, dirty = _git_describe().partition("-")
    return Provenance(
        comparators=comparators,
        variants=variants,
        suite=None if suite is None or not Path(suite.source).exists() else _file_name(suite.source),
        git_commit=commit or None,
        git_dirty=bool(dirty),
    )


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
            comparators[column.key] = _with_ref(comparators[column.key], column, code)
    for column in spec.variants:
        if column.key in variants:
            variants[column.key] = _with_ref(variants[column.key], column, code)
    return provenance.model_copy(update={"comparators": comparators, "variants": variants})


def _changed(before: Provenance, now: Provenance) -> Iterator[str]:
    earlier = {info.ref: info.digest for info in _infos(before) if info.digest}
    yield from {str(info.ref): None for info in _infos(now) if earlier.get(info.ref, info.digest) != info.digest}


def _infos(provenance: Provenance) -> list[ComparatorInfo | VariantInfo]:
    return [*provenance.variants.values(), *provenance.comparators.values()]


def _with_ref(info: Info, column: Column, code: dict[str, Digests]) -> Info:
    if (ref := column.ref) is None:
        return info
    arguments = ", ".join(f"{name}={value!r}" for name, value in sorted(ref.kwargs.items()))
    written = shorten(f"{ref.target}({arguments})", 500) if arguments else ref.target
    return info.model_copy(update={"ref": written, "digest": combined(code[ref.module]) or info.digest})


def _file_name(given: str) -> str:
    """With as much of its path as tells two files apart, and says nothing of whose machine it was."""
    path = Path(given).absolute()
    return redact(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(*path.parts[-2:])))


def _git_describe() -> str:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=3, check=True).stdout.strip()
    return ""
