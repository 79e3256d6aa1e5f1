"""Colours for a block of code."""

from functools import cache, lru_cache
from itertools import groupby
from time import thread_time

from markupsafe import escape
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

# A lexer is a set of regular expressions, which nothing can interrupt, and some take minutes on odd text. So only
# these common ones are used, on blocks of a bounded size, and only while they keep pace.
LANGUAGES = frozenset(
    """bash sh shell zsh c cpp c++ csharp cs c# css diff docker dockerfile go golang haskell html ini java javascript
    js jsx json kotlin lua makefile matlab php powershell python py python3 r ruby rust scala solidity sql swift toml
    ts tsx typescript xml yaml yml""".split()  # noqa: SIM905
)
_MAX_BLOCK, _MAX_LINE = 8_000, 400
_SECONDS_PER_CHARACTER = 50e-6
"""About twenty times what ordinary code takes."""
_CLASSES = (
    *((Comment.Preproc, "k"), (Comment, "c"), (Keyword, "k"), (Operator.Word, "k"), (Name.Tag, "k")),
    *((String, "s"), (Generic.Inserted, "s"), (Number, "n"), (Generic.Deleted, "n")),
    *((Name.Function, "d"), (Name.Class, "d"), (Name.Builtin, "d"), (Name.Decorator, "d"), (Name.Attribute, "d")),
)


def highlighted(code: str, language: str) -> str:
    """As HTML. Code that cannot be coloured is left plain."""
    language = language.lower()
    if language not in LANGUAGES or len(code) > _MAX_BLOCK or any(len(line) > _MAX_LINE for line in code.split("\n")):
        return str(escape(code))
    tokens, parts = _lexer(language).get_tokens(code), []
    deadline = thread_time() + 0.02 + _SECONDS_PER_CHARACTER * len(code)
    for kind, text in tokens:
        parts.append((_class_of(kind), text))
        if len(parts) % 8 == 0 and thread_time() > deadline:
            return str(escape(code))
    if "".join(text for _, text in parts) != code:
        return str(escape(code))
    runs = ((name, escape("".join(text for _, text in run))) for name, run in groupby(parts, lambda part: part[0]))
    return "".join(f"<i class={name}>{text}</i>" if name else text for name, text in runs)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False, ensurenl=False, startinline=True)


@lru_cache(maxsize=512)
def _class_of(kind: _TokenType) -> str:
    return next((name for parent, name in _CLASSES if kind in parent), "")
