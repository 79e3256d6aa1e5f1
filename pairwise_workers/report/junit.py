"""JUnit XML, which CI systems show as a list of tests: one for each comparator.

The tests are the gate's. A task that B lost is no failed test, since the better variant loses some too.
"""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..model.question import Rule
from ..model.text import printable
from ..results.cautions import key_cautions, run_cautions
from ..results.files import replacing
from ..results.gate import Check, GateResult
from ..results.objections import decided_nothing
from ..results.result import PairwiseResult
from ..results.summary import title
from ..results.wording import sentence, status_sentence

_NOT_XML = re.compile("[\ufffe\uffff]")
_NO_GATE = "No gate was applied to this comparator."


def write_junit(result: PairwiseResult, path: Path) -> None:
    gate, suites = result.last_gate, Element("testsuites")
    name = f"pairwise: {result.variant_b} against {result.variant_a}"
    suite = SubElement(suites, "testsuite", name=_text(name))
    checks = {check.key: check for check in _checks(gate)} if gate is not None else {}

    about = [title(result), status_sentence(result), *(f"{c.topic}: {c.text}" for c in run_cautions(result))]
    told = {f"{check.key}: {check.reason}" for check in checks.values()}
    problem = None
    if not result.status.has_answer:
        problem = "error", str(result.status), status_sentence(result)
    elif gate is not None and (reasons := [reason for reason in gate.reasons if reason not in told]):
        problem = "failure", "gate", " ".join(reasons)
    _add_case(suite, "the run", about + ([gate.terms] if gate is not None else []), problem)

    for key, verdict in result.verdicts.items():
        check, problem = checks.get(key), None
        if decided_nothing(result, key):
            problem = "error", str(verdict.reason), sentence(result, key)
        elif check is None:
            problem = "skipped", "", _NO_GATE
        elif check.reason is not None:
            problem = "failure", check.finding, check.reason
        lines = [sentence(result, key), *(f"{c.topic}: {c.text}" for c in key_cautions(result, key))]
        _add_case(suite, key if check is None else f"{key}: {check.rule}", lines, problem)

    found = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    totals = {name: str(len(suite.findall(query))) for name, query in found.items()}
    suites.attrib |= totals | {"time": f"{result.duration_ms / 1000:.3f}"}
    suite.attrib |= suites.attrib | {"skipped": str(len(suite.findall("*/skipped")))}
    indent(suites)
    with replacing(path) as file:
        file.write(tostring(suites, encoding="utf-8", xml_declaration=True) + b"\n")


def _checks(gate: GateResult) -> tuple[Check, ...]:
    """For a gate that an earlier release stored, they are told from its reasons."""
    rule: Rule = "better" if gate.rule == "better" else "not-worse"
    reasons = (next((r[len(key) + 2 :] for r in gate.reasons if r.startswith(f"{key}: ")), None) for key in gate.keys)
    return gate.checks or tuple(
        Check(key, rule, "undecided" if reason else "passed", reason)
        for key, reason in zip(gate.keys, reasons, strict=True)
    )


def _add_case(suite: Element, name: str, lines: list[str], problem: tuple[str, str, str] | None) -> None:
    """`problem` is an element's name, a type and a message."""
    case = SubElement(suite, "testcase", classname="pairwise", name=_text(name), time="0")
    if problem is not None:
        tag, kind, message = problem
        element = SubElement(case, tag, {"type": kind} if kind else {}, message=_text(message))
        element.text = _text(message)
    # Jenkins and GitLab take [[ATTACHMENT|path]] in this element as an order to attach that file.
    SubElement(case, "system-out").text = _text("\n".join(lines)).replace("[[", "[ [")


def _text(text: str) -> str:
    """XML 1.0 cannot hold control characters at all, even as references."""
    return _NOT_XML.sub("\ufffd", printable(text))
