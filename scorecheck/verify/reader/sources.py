"""Finding documents, and turning them into text."""

import json
import json.scanner
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scorecheck.errors import ScorecheckError
from scorecheck.verify.reader.problems import MAX_FILE_BYTES, MAX_NOTEBOOK_BYTES

FORMATS = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".qmd", ".rmd"), "markdown"),
    **dict.fromkeys((".tex", ".ltx"), "latex"),
    ".rst": "rst",
    ".ipynb": "notebook",
}
_NOT_DOCUMENTS = ("node_modules", "site-packages", "_build", "_site")


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    lines: Sequence[int]
    """The file's line for each line of `text`. They differ in a notebook."""

    @classmethod
    def of(cls, name: str, text: str) -> "Source":
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        return cls(name, text, range(1, text.count("\n") + 2))


def format_of(name: str) -> str:
    return FORMATS.get(Path(name).suffix.lower(), "markdown")


def documents_under(paths: Iterable[Path]) -> list[Path]:
    """Return each named file, and the documents in each named folder, once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):
            raise ScorecheckError(f"{path}: no such file or folder.")
        for document in _walk(path) if path.is_dir() else [path]:
            found.setdefault(document.resolve(), document)
    return list(found.values())


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_DOCUMENTS)
        for path in (Path(parent, name) for name in sorted(files) if name[0] != "."):
            if path.suffix.lower() in FORMATS and path.is_file():
                yield path


def read_source(path: Path) -> Source:
    from bs4.dammit import UnicodeDammit

    limit = MAX_NOTEBOOK_BYTES if format_of(path.name) == "notebook" else MAX_FILE_BYTES
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise ScorecheckError(f"{path}: {error.strerror}.") from None
    if len(data) > limit:
        raise ScorecheckError(f"{path} is over the limit of {limit // 10**6} MB for one file.")
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text or text.startswith("%PDF-"):
        raise ScorecheckError(f"{path} is not text. Give its LaTeX, Markdown, reST or notebook source.")
    return Source.of(str(path), text)


class _Placed(str):
    offset: int


def notebook_cells(notebook: Source) -> list[Source]:
    """Return the Markdown cells, with the lines on which they stand in the JSON."""

    def placed(text: str, offset: int, strict: bool) -> tuple[str, int]:
        value, end = json.decoder.scanstring(text, offset, strict)  # type: ignore[attr-defined]
        string = _Placed(value)
        string.offset = offset
        return string, end

    decoder: Any = json.JSONDecoder()
    decoder.parse_string = placed
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    starts = line_starts(notebook.text)
    cells = []
    try:
        for cell in decoder.decode(notebook.text)["cells"]:
            if cell["cell_type"] == "markdown":
                parts: Any = [cell["source"]] if isinstance(cell["source"], str) else cell["source"]
                places = [bisect_right(starts, part.offset) for part in parts]
                lines = [
                    line for part, line in zip(parts, places, strict=True) for _ in range(part.count("\n"))
                ]
                cells.append(Source(notebook.name, "".join(parts), [*lines, *places[-1:]]))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ScorecheckError(f"{notebook.name} is not a Jupyter notebook: {error}.") from None
    return cells


def line_starts(text: str) -> list[int]:
    starts = [0]
    while position := text.find("\n", starts[-1]) + 1:
        starts.append(position)
    return starts
