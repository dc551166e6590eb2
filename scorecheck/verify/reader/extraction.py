"""A document as a sequence of formulas and comments, each with its place in the prose."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scorecheck.errors import ScorecheckError
from scorecheck.verify.reader.markup import Kind, Span, latex_spans, markdown_spans, rst_spans
from scorecheck.verify.reader.problems import MAX_INPUT_FILES
from scorecheck.verify.reader.sources import Source, format_of, line_starts, notebook_cells, read_source

_SENTENCE_END = re.compile(
    r"\\end\{[A-Za-z]+\*?\}|"
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\br\.t)(?<!\bs\.t)(?<!\bi\.d)(?<!\b[Ee]q)(?<!\bcf)[.!?][*_)]*(?=\s|$)|"
    r"\n[ \t]*\n(?=\W*[A-Z])"
)
_DIRECTIVE = re.compile(r"\s*scorecheck:")
_DIRECTIVE_IN_FORMULA = re.compile(r"%[ \t]*(scorecheck:.*)")
_ENVIRONMENT_ALIAS = re.compile(
    r"\\(?:newcommand|def)\{?(\\[A-Za-z]+)\}?\{(\\(?:begin|end)\{(?:equation|align|eqnarray|gather)\*?\})\}"
)
_PROSE_KEPT = 400


@dataclass(frozen=True)
class Place:
    """Counters that run through the whole document."""

    section: int = 0
    paragraph: int = 0
    sentence: int = 0


@dataclass
class Piece:
    kind: Kind
    text: str
    file: str
    lines: Sequence[int]
    """The file's line for each line of `text`."""
    place: Place = field(default_factory=Place)
    label: str | None = None
    lead: str = ""
    """The words of its sentence so far, with § for each formula."""
    gap: str = ""
    """The words since the last formula."""
    said: int = 0
    """How many stretches of its paragraph's prose come before it."""
    after: str = ""
    """The words that follow, up to the next formula or the sentence's end."""


@dataclass
class Extraction:
    pieces: list[Piece] = field(default_factory=list)
    prose: dict[int, list[str]] = field(default_factory=dict)
    """The words of each paragraph."""
    inputs: list[Path] = field(default_factory=list)
    is_latex: bool = False


def extract(source: Source, folder: Path | None = None) -> Extraction:
    """Return the pieces of a document. `\\input` reaches only files within `folder`."""
    kind = format_of(source.name)
    extractor = _Extractor(folder, Extraction(is_latex=kind == "latex"))
    for part in notebook_cells(source) if kind == "notebook" else [source]:
        extractor.scan(part, kind, ())
        extractor.read_prose("\n\n")
    return extractor.result


class _Extractor:
    def __init__(self, folder: Path | None, result: Extraction) -> None:
        self.folder, self.result = folder, result
        self.place = Place()
        self.lead = self.gap = ""
        self.last: Piece | None = None
        self.aliases: dict[str, str] = {}

    def scan(self, source: Source, kind: str, within: tuple[Path, ...]) -> None:
        text = self.without_aliases(source.text) if kind == "latex" else source.text
        starts = line_starts(text)
        position = 0
        for span in {"latex": latex_spans, "rst": rst_spans}.get(kind, markdown_spans)(text):
            self.read_prose(text[position : span.start])
            position = span.end
            first = bisect_right(starts, span.offset) - 1
            lines = source.lines[first : first + span.text.count("\n") + 1]
            if span.kind == "heading":
                self.place = Place(self.place.section + 1, self.place.paragraph + 1, self.place.sentence + 1)
                self.lead = ""
            elif span.kind == "input":
                self.include(span, f"{source.name}:{lines[0]}", within)
            elif span.kind != "ignored":
                self.result.pieces += self.pieces(span, source.name, lines)
        self.read_prose(text[position:])

    def without_aliases(self, text: str) -> str:
        """Write out shorthands such as \\be for \\begin{equation}, which hide where formulas are."""
        self.aliases.update(_ENVIRONMENT_ALIAS.findall(text))
        if not self.aliases:
            return text
        text = _ENVIRONMENT_ALIAS.sub("", text)
        return re.sub(r"\\[A-Za-z]+", lambda name: self.aliases.get(name[0], name[0]), text)

    def pieces(self, span: Span, file: str, lines: Sequence[int]) -> Iterator[Piece]:
        if span.kind == "comment":
            if directive := _DIRECTIVE.match(span.text):
                yield Piece("comment", span.text[directive.end() :], file, lines, self.place)
            return
        for inner in _DIRECTIVE_IN_FORMULA.findall(span.text):
            yield Piece("comment", inner.partition(":")[2], file, lines, self.place)
        said = len(self.result.prose.get(self.place.paragraph, ()))
        piece = Piece(span.kind, span.text, file, lines, self.place, span.label, self.lead, self.gap, said)
        yield piece
        if span.kind != "macros":
            self.last, self.gap, self.lead = piece, "", self.lead[-_PROSE_KEPT:] + " § "
            if re.search(r"(?<!\\right)\.\s*(?:\\(?:end|label|tag)\{[^{}]*\}\s*)*$", span.text[-200:]):
                self.end_sentence()

    def end_sentence(self, *, and_paragraph: bool = False) -> None:
        self.place = Place(self.place.section, self.place.paragraph + and_paragraph, self.place.sentence + 1)
        self.lead = ""

    def read_prose(self, prose: str) -> None:
        if self.last and self.last.kind == "display" and not self.gap and re.match(r"\W*[A-Z]", prose):
            self.end_sentence()
        position = 0
        for end in [*_SENTENCE_END.finditer(prose), None]:
            words = " ".join(prose[position : end.start() if end else None].split())
            if self.last and self.last.place == self.place and not self.gap:
                self.last.after = words[:_PROSE_KEPT]
            if words:
                self.result.prose.setdefault(self.place.paragraph, []).append(words)
                self.lead = f"{self.lead} {words}"[-_PROSE_KEPT:]
                self.gap = f"{self.gap} {words}"[-_PROSE_KEPT:]
            if end:
                # A sentence that introduces a display shares its paragraph.
                self.end_sentence(and_paragraph=end[0][0] == "\n")
                position = end.end()

    def include(self, span: Span, place: str, within: tuple[Path, ...]) -> None:
        if self.folder is None:
            return
        is_package = span.label == "usepackage"
        names = [f"{span.text}.sty"] if is_package else [f"{span.text}.tex", span.text]
        path = next((self.folder / name for name in names if _is_file(self.folder / name)), None)
        if path is None or not path.resolve().is_relative_to(self.folder.resolve()):
            if not is_package:
                why = "is missing" if path is None else "lies outside the document's folder, and is not read"
                file, _, line = place.rpartition(":")
                self.result.pieces.append(Piece("input", f"{span.text} {why}", file, [int(line)], self.place))
            return
        if path.resolve() in within:
            raise ScorecheckError(f"{place}: {span.text} inputs itself.")
        if len(self.result.inputs) >= MAX_INPUT_FILES or len(within) >= 15:
            raise ScorecheckError(f"{place}: over the limit of {MAX_INPUT_FILES} inputs, 15 deep.")
        self.result.inputs.append(path.resolve())
        before = len(self.result.pieces)
        self.scan(read_source(path), "latex", (*within, path.resolve()))
        if is_package:
            self.result.pieces[before:] = [p for p in self.result.pieces[before:] if p.kind == "macros"]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
