"""Lays out reports for the terminal and for docs/performance.md."""

from __future__ import annotations

import re
import statistics
from collections.abc import Mapping, Sequence
from textwrap import fill

from ._results import HEADINGS, Report, Table

BEGIN = "<!-- Written by `python -m bench --write`, from here to the next such line. -->\n"
END = "<!-- End of what `python -m bench --write` writes. -->\n"
_NUMERIC = {1, 3, 4}
_SETTING = re.compile(r"\n\nMeasured on .*?(?=\n\n|\Z)", re.DOTALL)
_MISSED = "**missed**"


def _lines(table: Table) -> list[list[str]]:
    """The cells, giving each work and its figure once."""
    lines = [row.cells() for row in table.rows]
    for line, row, before in zip(lines[1:], table.rows[1:], table.rows, strict=False):
        if (row.work, row.ours) == (before.work, before.ours):
            line[:2] = "", ""
    return lines


def as_text(report: Report) -> str:
    parts = [f"== {report.title} =="]
    for table in report.tables:
        lines = [[cell.replace("`", "") for cell in line] for line in [HEADINGS, *_lines(table)]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        parts.append(_paragraph(table.note))
        parts.append(
            "\n".join(
                "  ".join(
                    cell.rjust(widths[i]) if i in _NUMERIC else cell.ljust(widths[i])
                    for i, cell in enumerate(line)
                ).rstrip()
                for line in lines
            )
        )
    return "\n\n".join([*parts, report.setting]) + "\n"


def _paragraph(text: str) -> str:
    return fill(" ".join(text.split()), 100, break_long_words=False, break_on_hyphens=False)


def _columns(table: Table) -> dict[str, list[str]]:
    """By heading. What nearly all of a column's cells would repeat stands in its heading."""
    works, ours, peers, theirs, ratios, goals, results = map(list, zip(*_lines(table), strict=True))
    columns = {"Work": works, "dlcall": ours}
    usual = statistics.mode(peers)
    is_shared = bool(usual) and 3 * peers.count(usual) > 2 * sum(map(bool, peers))
    columns[usual if is_shared else "Beside"] = [
        figure if not peer or (is_shared and peer == usual) else f"{peer}: {figure}"
        for peer, figure in zip(peers, theirs, strict=True)
    ]
    if len(senses := {each.partition(" ")[2] for each in ratios if each}) == 1:
        heading = "Speed-up" if senses == {"as fast"} else "Relative time"
        columns[heading] = [each.partition(" ")[0] for each in ratios]
    else:
        columns["Ratio"] = ratios
    columns["Target"] = [
        goal.replace("at most ", "≤").replace("at least ", "≥")
        + f" {_MISSED}" * (result == "MISSED")
        for goal, result in zip(goals, results, strict=True)
    ]
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def as_markdown(report: Report) -> str:
    parts = [f"## {report.title}"]
    for table in report.tables:
        columns = _columns(table)
        headings, *rows = (
            "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |"
            for line in [columns, *zip(*columns.values(), strict=True)]
        )
        rule = "|---|" + "--:|" * (len(columns) - 1)
        parts += [_paragraph(table.note), "\n".join([headings, rule, *rows])]
    parts.append(_paragraph(f"Measured on {report.setting}."))
    return "\n\n".join(filter(None, parts))


def _summary(texts: Mapping[str, str]) -> str:
    lines = ["| Section | Suite | Targets met |", "|---|---|--:|"]
    for name, text in texts.items():
        title = text.partition("\n")[0].removeprefix("## ")
        anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        tables = re.findall(r"\| Target \|\n.*((?:\n\|.*)*)", text)
        count = sum(not row.endswith("|  |") for each in tables for row in each.split("\n")[1:])
        lines.append(f"| [{title}](#{anchor}) | `{name}` | {count - text.count(_MISSED)}/{count} |")
    return "\n".join(lines)


def _setting_of(text: str) -> str:
    found = _SETTING.search(text)
    return found[0] if found else ""


def rewrite(page: str, order: Sequence[str], sections: Mapping[str, str]) -> str:
    """Puts `sections` between the markers, and keeps those of the other suites in `order`.

    A summary of all of them comes first, with the commonest setting. Suites that need another
    machine or interpreter can be written in separate runs, and keep their own.
    """
    head, began, rest = page.partition(BEGIN)
    generated, ended, tail = rest.partition(END)
    if not (began and ended):
        raise ValueError(f"the page needs these two lines, in this order:\n{BEGIN}{END}")
    summary, *pieces = re.split(r"^<!-- suite: (\w+) -->\n", generated, flags=re.MULTILINE)
    kept = {
        name: text.strip() + ("" if _setting_of(text) else _setting_of(summary))
        for name, text in zip(pieces[::2], pieces[1::2], strict=True)
    }
    texts = {name: text for name in order if (text := sections.get(name) or kept.get(name))}
    usual = statistics.mode(map(_setting_of, texts.values()))
    body = "".join(
        f"<!-- suite: {name} -->\n\n{text.removesuffix(usual)}\n\n" for name, text in texts.items()
    )
    return f"{head}{BEGIN}\n{_summary(texts)}{usual}\n\n{body}{END}{tail}"
