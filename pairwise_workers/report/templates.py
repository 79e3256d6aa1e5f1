"""The templates in `page/`, which the static report and the viewer share, and the policy that their pages keep to."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..model.text import printable
from ..results import theme_wording, wording
from .filters import ONLY, OUTCOMES, Filters


def environment(*loaders: BaseLoader) -> Environment:
    """Finds a template with the given loaders, or else in `page/`."""
    found = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(__package__, "page")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    found.globals.update(
        words=wording, theme_words=theme_wording, asset=asset, Filters=Filters, OUTCOMES=OUTCOMES, ONLY=ONLY
    )
    found.globals["named"] = lambda values, names={}: {value: names.get(value, value) for value in values}
    found.filters["number"] = "{:,}".format
    return found


def macros(template: str) -> Any:
    """The macros of a template in `page/`, as functions that return HTML."""
    return _own_environment().get_template(template).module


def render(template: str, **context: Any) -> Markup:
    return Markup(_own_environment().get_template(template).render(context))


@cache
def asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("page", name).read_text(encoding="utf-8"))


@cache
def content_policy(*, served: bool) -> str:
    """A Content-Security-Policy. Only a served page may load or send anything, and only from or to its own server."""
    own = "'self'" if served else ""
    sources = {
        "default-src": "",
        "script-src": f"{_digest('page.js')} {own or _digest('report.js')}",
        "style-src": f"{_digest('page.css')} {own}",
        "style-src-attr": "'unsafe-inline'",  # The plots are laid out by it.
        "img-src": f"data: {own}",
        "connect-src": own,
        "form-action": own,
        "base-uri": "",
        **({"frame-ancestors": ""} if served else {}),
    }
    return "; ".join(f"{name} {allowed.strip() or repr('none')}" for name, allowed in sources.items())


@cache
def _own_environment() -> Environment:
    return environment()


def _digest(name: str) -> str:
    return f"'sha256-{b64encode(sha256(asset(name).encode()).digest()).decode()}'"
