"""Checking the derivations in documents."""

from collections.abc import Collection, Iterable
from pathlib import Path

from scorecheck.verify.reader.declarations import Preamble
from scorecheck.verify.reader.document import Judged, judge_document
from scorecheck.verify.reader.extraction import extract
from scorecheck.verify.reader.sources import Source, documents_under, read_source
from scorecheck.verify.results import Progress, Step

__all__ = ["Judged", "check_paths", "check_text", "judged_text"]


def check_paths(
    paths: Iterable[Path],
    *,
    declare: Iterable[Path] = (),
    accept: Collection[str] = (),
    progress: Progress | None = None,
) -> list[Step]:
    """Return the verdict on each step of the documents, and of those in the folders.

    Args:
        declare: files of declarations and macros, which apply to every document.
        accept: step codes that do not fail the run.
    """
    preamble = Preamble()
    for path in declare:
        preamble.add(str(path), read_source(Path(path)).text)
    extractions = {path: extract(read_source(path), path.parent) for path in documents_under(paths)}
    # A file that another inputs is read there, with that document's macros and definitions.
    included = {path for extraction in extractions.values() for path in extraction.inputs}
    return [
        judged.step
        for path, extraction in extractions.items()
        if path.resolve() not in included
        for judged in judge_document(str(path), extraction, preamble, accept, progress)
    ]


def judged_text(
    text: str,
    *,
    name: str,
    declarations: str = "",
    accept: Collection[str] = (),
    progress: Progress | None = None,
) -> list[Judged]:
    """Return each step of a text with the statement that was judged.

    The suffix of `name` gives the format.
    """
    preamble = Preamble()
    preamble.add("declarations", declarations)
    return judge_document(name, extract(Source.of(name, text)), preamble, accept, progress)


def check_text(
    text: str,
    *,
    name: str,
    declarations: str = "",
    accept: Collection[str] = (),
    progress: Progress | None = None,
) -> list[Step]:
    """Return the verdict on each step of a text: Markdown, unless the suffix of `name` says otherwise."""
    found = judged_text(text, name=name, declarations=declarations, accept=accept, progress=progress)
    return [judged.step for judged in found]
