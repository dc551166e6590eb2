"""JUnit XML: a suite for each file, and a case for each step or function."""

from collections import Counter, defaultdict
from xml.etree import ElementTree

from scorecheck.cli.formats.entries import Entry, entries_of, printable
from scorecheck.cli.formats.text import plain
from scorecheck.cli.report import Report

# What is left open fails the run, so it must not look like a skipped test.
_ELEMENTS = {"failed": "failure", "open": "error", "error": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    entries = entries_of(report)
    suites = defaultdict(list)
    for entry in entries:
        suites[printable(entry.file or "scorecheck")].append(entry)
    root = ElementTree.Element("testsuites", {"name": "scorecheck", **_counts(entries)})
    for file, members in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", {"name": file, **_counts(members)})
        seen: Counter[str] = Counter()
        for entry in members:
            # Servers merge cases of one name, which could hide a failure behind a pass.
            seen[entry.name] += 1
            name = entry.name if seen[entry.name] == 1 else f"{entry.name} #{seen[entry.name]}"
            case = ElementTree.SubElement(suite, "testcase", classname=file, name=printable(name))
            if entry.file and entry.line:
                case.attrib.update(file=file, line=str(entry.line))
            detail = ElementTree.SubElement(case, _ELEMENTS.get(entry.outcome, "system-out"))
            detail.text = plain(entry)
            if entry.outcome != "passed":
                detail.attrib.update(message=printable(entry.headline), type=entry.code or entry.verdict)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _counts(entries: list[Entry]) -> dict[str, str]:
    counts = Counter(_ELEMENTS.get(entry.outcome) for entry in entries)
    return {
        "tests": str(len(entries)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
    }
