"""One HTML page that needs nothing else. Its template, styles and script are in `page/`."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..model.text import printable
from ..results import wording
from ..results.cautions import key_cautions, run_cautions
from ..results.files import replacing
from ..results.provenance import questions_asked, subjects
from ..results.result import PairwiseResult
from .browser import browser_of
from .length_plot import Group, length_groups


def write_html(result: PairwiseResult, path: Path) -> None:
    lengths = _length_plots(result)
    browser, script = browser_of(result), _asset("browser.js")
    names = {side: printable(wording.side_name(result, side)) for side in "ab"}
    data = {"keys": list(map(printable, result.keys)), "names": names, "pairs": browser.pairs, "images": browser.images}
    template = _environment().get_template("report.html")
    page = template.render(
        result=result,
        words=wording,
        asked=questions_asked(result),
        subjects=subjects(result),
        unmatched=result.unmatched,
        run_cautions=list(run_cautions(result)),
        key_cautions={key: list(key_cautions(result, key)) for key in result.keys},
        lengths=lengths,
        browser=browser,
        tags=sorted({tag for pair in browser.pairs for tag in pair["tags"]}),
        # No "<" is left, so nothing in the data can close its script element.
        data=Markup(json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
        styles=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _length_plots(result: PairwiseResult) -> dict[str, list[Group]]:
    sample = result.sample()
    return {key: length_groups(sample, column) for column, key in enumerate(result.keys)}


def _environment() -> Environment:
    return Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text(encoding="utf-8")
