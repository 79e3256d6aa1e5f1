"""What was judged, and by what: recorded with a run so that its result can be understood later. It holds no secret."""

from .frozen import Frozen


class ComparatorInfo(Frozen):
    """What is not known, or does not apply, is None."""

    measures: str | None = None
    """A line on what a comparator that is no judge looks at."""
    criterion: str | None = None
    model: str | None = None
    prompt: str | None = None
    """The user's own template for the judge."""
    ref: str | None = None
    """With its arguments, as in `module:name(limit=3)`."""
    digest: str | None = None
    """Of the user's code behind the ref."""
    person: str | None = None
    """For a key of people's labels, whose they are. `criterion` is then what that person was asked."""
    checks: str | None = None
    """For a key of labels, the name that the user or AG2's manifest gave their criterion."""


class VariantInfo(Frozen):
    model: str | None = None
    prompt: str | None = None
    """The system prompt."""
    settings: str | None = None
    """Of a prompt variant's model, as in `temperature=0.2`."""
    template: str | None = None
    """For the user message, or for an endpoint's request."""
    url: str | None = None
    """Of an endpoint."""
    ref: str | None = None
    digest: str | None = None
    file: str | None = None
    """The name of the file or folder that its answers were read from."""


class Provenance(Frozen):
    comparators: dict[str, ComparatorInfo] = {}
    """By key."""
    variants: dict[str, VariantInfo] = {}
    """By side: "a" and "b"."""
    suite: str | None = None
    """The name of the suite's file."""
    code_may_differ: bool = False
    """The run was allowed to use other code, so the digests may not hold for every case."""
    git_commit: str | None = None
    """Of the folder in which the run was submitted."""
    git_dirty: bool = False
    """Tracked files differed from that commit."""
