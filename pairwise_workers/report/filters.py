"""What can be asked of a list of tasks, and how an address says it. The scripts in `page/` keep to the same rules.

A task matches if it has every *facet* that the filters and the search name, and every term of the search.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import quote, urlencode

from ..model.outcome import Mark
from ..model.text import printable

OUTCOMES = {"b": "B wins", "tie": "Ties", "a": "A wins", "failed": "Failed"}
OUTCOME_OF: dict[str, str] = {Mark.B: "b", Mark.TIE: "tie", Mark.A: "a", Mark.FAILED: "failed"}
ONLY = {
    "flips": "Position flips",
    "disagreements": "Comparators disagree",
    "unstable": "Samples disagree",
    "failures": "Any failure",
    "outside": "Outside the verdict",
}

# Chinese, Japanese and Thai put no space between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[^\\W_{_UNSPACED}]+|[^\\W_]")
_TERM = re.compile(r'["“”]([^"“”]*)["“”]?|([^\s"“”]+)')
_MAX_TERMS = 32


@lru_cache(maxsize=4_096)
def facet(name: str, value: str, comparator: str = "") -> str:
    """Something that is true of a task: under one comparator, or else under any. It is spelt as a page shows it."""
    return f"{name}\x1f{printable(value)}\x1f{printable(comparator)}"


class Filters(NamedTuple):
    """Each field is a parameter of the address, and is empty where anything will do."""

    q: str = ""
    """The search."""
    comparator: str = ""
    """A key. `outcome`, `only` and a failure's kind then apply to that comparator alone."""
    outcome: str = ""
    """One of `OUTCOMES`: the task's, as the verdict counts it."""
    tag: str = ""
    theme: str = ""
    only: str = ""
    """One of `ONLY`."""
    run: str = ""
    """A run's id, where one list has the tasks of a whole ranking."""

    @classmethod
    def from_query(cls, parameters: Mapping[str, str]) -> Self:
        return cls(*(parameters.get(name, "") for name in cls._fields))

    def query(self, **more: str) -> str:
        given = {name: printable(value) for name, value in (self._asdict() | more).items() if value}
        return urlencode(given)

    def facets(self) -> list[str]:
        own = {"outcome": self.outcome, "only": self.only}
        shared = {"comparator": self.comparator, "tag": self.tag, "theme": self.theme, "run": self.run}
        return [
            *(facet(name, value, self.comparator) for name, value in own.items() if value),
            *(facet(name, value) for name, value in shared.items() if value),
        ]


class Term(NamedTuple):
    """Whole words that follow one another, whatever their case and the punctuation between them."""

    words: tuple[str, ...]
    is_prefix: bool = False
    """It ended in a star, so its last word may go on."""

    def pattern(self) -> re.Pattern[str]:
        spaced = f"[^\\W_{_UNSPACED}]"
        start, end = (re.match(spaced, self.words[at]) for at in (0, -1))
        body = r"[\W_]*".join(
            re.escape(word) + (f"(?!{spaced})" if re.match(spaced, word) else "") for word in self.words[:-1]
        )
        last = (r"[\W_]*" if body else "") + re.escape(self.words[-1])
        before, after = f"(?<!{spaced})" if start else "", f"(?!{spaced})" if end and not self.is_prefix else ""
        return re.compile(before + body + last + after, re.IGNORECASE)


class Search(NamedTuple):
    task_id: str | None = None
    """Set if the whole search is a task's id. It then finds that task alone."""
    facets: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()


def words(text: str) -> list[str]:
    return _WORD.findall(text.replace("İ", "i").lower())  # Its lower case is two characters, and would end the word.


def parse_search(filters: Filters, is_task_id: Callable[[str], bool], failure_kinds: Collection[str]) -> Search:
    """A bare word that is one of the run's `failure_kinds` finds those failures. Quotes make anything plain text."""
    if (text := filters.q.strip()) and is_task_id(text):
        return Search(task_id=text)
    facets, terms = [], []
    for phrase, bare in _TERM.findall(text)[:_MAX_TERMS]:
        if bare in failure_kinds:
            facets.append(facet("failure", bare, filters.comparator))
        elif found := words(phrase or bare):
            terms.append(Term(tuple(found), bare.endswith("*")))
    return Search(None, tuple(facets), tuple(terms))


def excerpt(text: str, search: Search) -> str:
    """The words around the first term, which show in a list why a task was found."""
    if not search.terms or (found := search.terms[0].pattern().search(text)) is None:
        return ""
    before = text[max(0, found.start() - 41) : found.start()].rpartition("\n")[2]
    after = text[found.end() : found.end() + 161].partition("\n")[0]
    before = "…" + before.split(" ", 1)[-1] if len(before) > 40 else before
    return " ".join((before + found[0] + after[:160] + "…" * (len(after) > 160)).split())


@dataclass(frozen=True)
class Links:
    """Where a run's list of cases and its tasks are."""

    base: str | None = None
    """The path of the run's page, such as "/runs/week1". None in a static report, which keeps its place after "#"."""
    run: str = ""
    """Its id, where its cases are in one list with those of other runs."""

    def cases(self, filters: Filters) -> str:
        query = filters.query(run=filters.run or self.run)
        return f"#{query or 'cases'}" if self.base is None else f"{self.base}{'?' if query else ''}{query}#cases"

    def task(self, task_id: str, filters: Filters | None = None) -> str:
        filters = filters or Filters()
        if self.base is None:
            return "#" + "&".join(filter(None, (filters.query(), f"task={_quoted(printable(task_id))}")))
        query = filters.query()
        return f"{self.base}/tasks/{_quoted(task_id)}{'?' if query else ''}{query}"


def _quoted(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")
