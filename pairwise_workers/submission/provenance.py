"""Recording what a run compares."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..comparators.registry import info_of
from ..model.code import Digests
from ..model.provenance import Provenance, VariantInfo
from ..model.secrets import redact
from ..runs.code_changes import with_ref
from ..sources import FileSource, FileSuite
from ..sources.stored_run import StoredSource
from ..variants.variant import Variant
from ..worker.plan import ModelConfigs, listed
from .columns import Member


def provenance_of(
    members: list[Member],
    code: dict[str, Digests],
    model_config: ModelConfigs,
    sides: Mapping[str, object],
    suite: FileSuite | None,
) -> Provenance:
    comparators = {}
    variants = {
        side: _origin(source).model_copy(update={"file": _file_name(source.path)})
        for side, source in sides.items()
        if isinstance(source, FileSource)
    }
    for member in members:
        key = member.column.key
        if isinstance(member.component, Variant):
            variants[key] = with_ref(member.component.info(listed(model_config)), member.column, code)
        else:
            comparators[key] = with_ref(info_of(member.component), member.column, code)
    commit, _, dirty = _git_describe().partition("-")
    return Provenance(
        comparators=comparators,
        variants=variants,
        suite=None if suite is None or not Path(suite.source).exists() else _file_name(suite.source),
        git_commit=commit or None,
        git_dirty=bool(dirty),
    )


def _origin(source: FileSource) -> VariantInfo:
    """A stored run knows what made its answers. Its digest is left out, since no code of it runs now."""
    return source.origin.model_copy(update={"digest": None}) if isinstance(source, StoredSource) else VariantInfo()


def _file_name(given: str) -> str:
    """With as much of its path as tells two files apart, and says nothing of whose machine it was."""
    path = Path(given).absolute()
    return redact(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(*path.parts[-2:])))


def _git_describe() -> str:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=3, check=True).stdout.strip()
    return ""
