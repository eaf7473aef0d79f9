"""A drill's report as one HTML page. It is built as a tree, so that no text can become markup."""

import re
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from sunward_cli.commands.drill.chart import chart
from sunward_cli.commands.drill.markup import add
from sunward_cli.commands.status.report import Report
from sunward_cli.wording import listed

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

_TARGETS = {
    "deployed": "A deployed system",
    "local": "A local run, on emulators. It shows nothing about AWS",
}


def render(report: Report, summary: str) -> str:
    title = f"Sunward drill of {report['name']}"
    page = Element("html", lang="en")
    head, body = add(page, "head"), add(page, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"{title}, {report['started']}")
    add(head, "style", files(__package__).joinpath("page.css").read_text())
    add(body, "h1", title)
    add(body, "p", summary, class_=f"verdict {_verdict(report)}")
    _facts(add(body, "dl"), report)
    add(body, "h2", "Timeline")
    chart(add(body, "figure"), report)
    add(body, "h2", "Checks")
    _checks(body, [each for each in report["checks"] if each["outcome"] != "skipped"])
    add(body, "h2", "Skipped")
    add(body, "p", "These were not run, and show nothing either way.", class_="note")
    _checks(body, [each for each in report["checks"] if each["outcome"] == "skipped"])
    add(body, "h2", "Measured times")
    note = (
        "Single measurements, from the machine that ran the drill. Each includes its round trips."
    )
    add(body, "p", note, class_="note")
    _times(add(body, "table"), report)
    return "<!doctype html>\n" + tostring(page, "unicode", method="html")


def _verdict(report: Report) -> str:
    counts = report["counts"]
    if counts["failed"] or report["interrupted"]:
        return "failed"
    return "warning" if counts["warning"] else "passed" if counts["passed"] else "skipped"


def _facts(parent: Element, report: Report) -> None:
    keys = (
        f"{each['table']}, where {each['attribute']} begins with {' or '.join(each['begins_with'])}"
        for each in report["keys"]
    )
    facts = {
        "Target": _TARGETS[report["target"]],
        "Regions": listed(report["regions"]),
        "Started": report["started"],
        "Run with": f"Sunward {report['release']}",
        "Items written": "\n".join(keys),
    }
    for name, text in facts.items():
        add(parent, "dt", name)
        add(parent, "dd", text)


def _heading(table: Element, *titles: str) -> None:
    row = add(add(table, "thead"), "tr")
    for title in titles:
        add(row, "th", title)


def _checks(parent: Element, checks: list[Report]) -> None:
    table = add(parent, "table", class_="checks")
    _heading(table, "Result", "Check", "Detail")
    for check in checks:
        row = add(table, "tr")
        add(add(row, "td"), "span", check["outcome"], class_=f"outcome {check['outcome']}")
        named, found = add(row, "td"), add(row, "td")
        add(named, "b", check["name"])
        _prose(add(named, "div", class_="note"), check["claim"])
        _prose(add(found, "div"), check["detail"])
        _prose(add(found, "div", class_="note"), check["hint"])


def _prose(parent: Element, text: str) -> None:
    """What is between backticks is shown as code."""
    parent.text, *rest = re.split("`([^`]*)`", text)
    for code, following in zip(rest[::2], rest[1::2], strict=True):
        add(parent, "code", code).tail = following


def _times(table: Element, report: Report) -> None:
    _heading(table, "Check", "What", "Seconds")
    for check in report["checks"]:
        for what, seconds in check["times"].items():
            row = add(table, "tr")
            add(row, "td", check["name"])
            add(row, "td", what)
            add(row, "td", f"{seconds:.2f}", class_="number")
