"""Where the mathematics, headings and comments are in raw Markdown, LaTeX and reStructuredText.

Raw, because a renderer eats `_`, `\\\\` and `\\|`. Each scanner takes time linear in its text.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["inline", "display", "unclosed", "macros", "heading", "comment", "input", "ignored"]


@dataclass(frozen=True)
class Span:
    kind: Kind
    start: int
    end: int
    text: str = ""
    offset: int = 0
    """Where `text` starts."""
    label: str | None = None


_ENVIRONMENT = r"\\begin\{(?P<environment>(?:equation|align|alignat|flalign|gather|multline|eqnarray|displaymath|dmath|IEEEeqnarray)\*?)\}"  # noqa: E501
_DEFINITION = r"(?P<macro>\\(?:(?:re)?newcommand|providecommand|DeclareRobustCommand|DeclareMathOperator|DeclarePairedDelimiter|[gex]?def|let)(?![A-Za-z]))"  # noqa: E501
_MARKDOWN = re.compile(
    "|".join((
        r"(?P<front>\A---\n(?=\w+:))",
        r"^[ \t>]*(?P<fence>`{3,}|~{3,})(?P<info>[^`\n]*)$",
        r"(?P<heading>^\#{1,6}[ \t]|^\d+(?:\.\d+)* [A-Z][^\n.$:,]{2,50}$|^(?:={3,}|-{3,})[ \t]*$)",
        r"^%[ \t]*(?P<percent>scorecheck:.*)",
        r"(?P<open><!--|\{/\*|\{% ?comment ?%\}|\{% ?highlight|<pre\b|<code\b|<style\b)",
        r"(?P<inline>\$`|\{math\}`|\\\\?\(|<d-math>|<script type=\"math/tex\">|\{% ?katex ?%\})",
        r"(?P<display>\$\$|\\\\?\[|<d-math block[^>\n]*>|<script type=\"math/tex; ?mode=display\">|\{% ?katex display ?%\})",  # noqa: E501
        _ENVIRONMENT,
        _DEFINITION,
        r"(?P<code>`+)",
        r"\\[$`]",
        r"(?P<dollar>\$)",
    )),
    re.MULTILINE,
)  # fmt: skip
_LATEX = re.compile(
    "|".join((
        r"%(?P<percent>.*)",
        r"(?P<heading>\\(?:chapter|(?:sub)*section)\b)",
        r"\\begin\{(?P<verbatim>verbatim\*?|lstlisting|minted|comment|tikzpicture|algorithmic|thebibliography)\}",
        r"(?P<open>\\iffalse\b)",
        r"\\verb\*?(?P<mark>[^A-Za-z\s]).{0,200}?(?P=mark)|\\(?:url|href)\{[^}\n]{0,500}\}",
        r"\\(?P<command>input|include|subfile|usepackage)"
        r"(?:\s*\{(?P<file>[^}\n]{1,300})\}| +(?P<bare>[\w./-]+))",
        r"(?P<finish>\\end\{document\})",
        r"(?P<inline>\\\()",
        r"(?P<display>\$\$|\\\[)",
        _ENVIRONMENT,
        _DEFINITION,
        r"\\[\\$%]",
        r"(?P<dollar>\$)",
    ))
)  # fmt: skip
_RST = re.compile(
    "|".join((
        r"^(?P<indent>[ \t]*)\.\. +(?:(?P<directive>[\w-]+)::|(?P<comment>(?![_\[|])))",
        r"(?P<literal>::[ \t]*$)",
        r"(?P<heading>^(?P<rule>[=~^\"*+#-])(?P=rule){2,}[ \t]*$)",
        r":math:`(?P<role>[^`]{1,5000})`",
        r"``[^`\n]{1,500}``",
    )),
    re.MULTILINE,
)  # fmt: skip
_CLOSERS = {
    "<!--": "-->", "{/*": "*/}", "{%comment": "endcomment", "{%highlight": "endhighlight", "<pre": "</pre>",
    "<code": "</code>", "<style": "</style>", "\\iffalse": "\\fi", "$`": "`$", "{math}`": "`", "\\(": "\\)",
    "\\\\(": "\\\\)", "$$": "$$", "\\[": "\\]", "\\\\[": "\\\\]", "<d-math": "</d-math>",
    "<script": "</script>", "{%katex": "{% endkatex %}",
}  # fmt: skip
_DOLLARS = re.compile(r"((?:[^$\\\n]|\\.|\n(?![ \t]*\n)){1,2000}+)\$(?!\d)")
_MACRO_HEAD = re.compile(
    r"\*?\s*(?:\{\s*\\[A-Za-z@]+\s*\}|\\[A-Za-z@]+|\\.)(?:\s*\[[^\]\n]{0,80}\]|\s*#\d)*\s*=?\s*"
)
_BRACES = re.compile(r"\\.|[{}]|\n[ \t]*\n")
_OPTION = re.compile(r"^[ \t]*:([\w-]+):[ \t]*(.*)$", re.MULTILINE)
_TRAILING_LABEL = re.compile(r"[ \t]*(?:\(([\w:.-]{1,40})\)|\{#([\w:.-]{1,40})\})[ \t]*$", re.MULTILINE)
_ONLY_MARKUP = re.compile(r"[\s>*.,;:-]*")


class _Scanner:
    """Scans Markdown and LaTeX, which mark mathematics in the same ways."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self.text, self.pattern = text, pattern
        self.absent: set[str] = set()
        self.admonitions: list[str] = []

    def spans(self) -> Iterator[Span]:
        position = 0
        while match := self.pattern.search(self.text, position):
            span = self.span(match, {name: found for name, found in match.groupdict().items() if found})
            position = max(span.end if span else 0, match.end())
            if span:
                yield span

    def until(self, kind: Kind, match: re.Match[str], closer: str) -> Span | None:
        stop = -1 if closer in self.absent else self.text.find(closer, match.end())
        if stop < 0:
            self.absent.add(closer)
            return None
        return Span(kind, match.start(), stop + len(closer), self.text[match.end() : stop], match.end())

    def enclosed(self, kind: Kind, match: re.Match[str]) -> Span | None:
        opener = match[0].replace(" ", "")
        return self.until(
            kind, match, next(end for start, end in _CLOSERS.items() if opener.startswith(start))
        )

    def span(self, match: re.Match[str], found: dict[str, str]) -> Span | None:
        start, end = match.span()
        if "dollar" in found:
            inner = _DOLLARS.match(self.text, end)
            return Span("inline", start, inner.end(), inner[1], end) if inner else None
        if "inline" in found:
            return self.enclosed("inline", match)
        if "display" in found:
            return self.display(match)
        if name := found.get("environment"):
            if span := self.until("display", match, f"\\end{{{name}}}"):
                return Span("display", start, span.end, self.text[start : span.end], start)
            return Span("unclosed", start, end, match[0], start)
        if "macro" in found:
            stop = self.definition_end(end, 2 if "Paired" in match[0] else 1)
            return Span("macros", start, stop, self.text[start:stop], start)
        if "fence" in found:
            return self.fenced(match)
        if "heading" in found:
            return Span("heading", start, end)
        if "percent" in found:
            return Span("comment", start, end, found["percent"], start)
        if "open" in found:
            return self.enclosed("comment", match)
        if "command" in found:
            name = (found.get("file") or found["bare"]).strip()
            return Span("input", start, end, name, start, found["command"])
        if "code" in found:
            span = self.until("ignored", match, match[0])
            return span if span and "\n\n" not in span.text else None
        if "verbatim" in found:
            return self.until("ignored", match, f"\\end{{{found['verbatim']}}}")
        if "front" in found:
            return self.until("ignored", match, "\n---")
        return Span("ignored", start, len(self.text) if "finish" in found else end)

    def display(self, match: re.Match[str]) -> Span | None:
        span = self.enclosed("display", match)
        # A stray delimiter must not swallow the prose up to the next formula, and invert all that follow.
        if span is None or re.search(r"\n[ \t]*\n[^\\\n]{0,40}?[A-Za-z]{2} [a-z]{2,} [a-z]{2}", span.text):
            is_bracket = self.pattern is _MARKDOWN and match[0] != "$$"
            return (
                None if is_bracket else Span("unclosed", match.start(), match.end(), match[0], match.start())
            )
        if label := _TRAILING_LABEL.match(self.text, span.end):
            return Span("display", span.start, label.end(), span.text, span.offset, label[1] or label[2])
        before = self.text[max(0, span.start - 40) : span.start].rpartition("\n")[2]
        after = self.text[span.end : span.end + 40].partition("\n")[0]
        # kramdown writes inline mathematics with two dollars.
        if self.pattern is _MARKDOWN and not (
            _ONLY_MARKUP.fullmatch(before) or _ONLY_MARKUP.fullmatch(after)
        ):
            return Span("inline", span.start, span.end, span.text, span.offset)
        return span

    def fenced(self, match: re.Match[str]) -> Span | None:
        language, _, label = match["info"].strip().partition(" ")
        if language.startswith("{") and not re.match(r"\{(math|code|eval|r\b|python|literal|raw)", language):
            self.admonitions.append(match["fence"])  # In MyST these hold more Markdown.
            return Span("ignored", *match.span())
        if not language and self.admonitions[-1:] == [match["fence"]]:
            self.admonitions.pop()
            return Span("ignored", *match.span())
        closing = re.compile(rf"^[ \t>]*{match['fence']}+[ \t]*$", re.MULTILINE).search(
            self.text, match.end()
        )
        stop, end = closing.span() if closing else (len(self.text),) * 2
        if language not in ("math", "{math}", "katex"):
            return Span("ignored", match.start(), end)
        body, option = _without_options(self.text[match.end() : stop])
        return Span("display", match.start(), end, body, match.end(), option or label or None)

    def definition_end(self, position: int, groups: int) -> int:
        head = _MACRO_HEAD.match(self.text, position)
        if not head:
            return position
        position = head.end()
        if self.text[position : position + 1] != "{":
            other = re.compile(r"\\[A-Za-z]+").match(self.text, position)
            return other.end() if other else position
        depth = 0
        for mark in _BRACES.finditer(self.text, position):
            depth += (mark[0] == "{") - (mark[0] == "}")
            groups -= mark[0] == "}" and depth == 0
            if groups == 0 or mark[0][0] == "\n":
                return mark.end()
        return len(self.text)


def _without_options(body: str) -> tuple[str, str | None]:
    options = dict(_OPTION.findall(body))
    return _OPTION.sub("", body), options.get("label") or options.get("name")


def markdown_spans(text: str) -> Iterator[Span]:
    for span in _Scanner(text, _MARKDOWN).spans():
        if span.kind in ("inline", "display"):
            # Undo what authors write to get mathematics past a Markdown renderer.
            body = re.sub(r"(?<=\n)[ \t]*>(?:[ \t]*>)*", "", span.text)
            body = re.sub(r"&(?:lt|gt|amp);", lambda entity: html.unescape(entity[0]), body)
            body = re.sub(r"(?<!\\)\\([_*])|(?<!\\)\\(\\[{}|,;!])", lambda found: found[1] or found[2], body)
            yield Span(span.kind, span.start, span.end, body, span.offset, span.label)
        else:
            yield span


def latex_spans(text: str) -> Iterator[Span]:
    return _Scanner(text, _LATEX).spans()


def rst_spans(text: str) -> Iterator[Span]:
    position = 0
    while match := _RST.search(text, position):
        start, position = match.span()
        if match["role"]:
            yield Span("inline", start, position, match["role"], match.start("role"))
        elif match["heading"]:
            yield Span("heading", start, position)
        elif match["literal"]:
            line = text[text.rfind("\n", 0, start) + 1 : start]
            position = _block_end(text, start, len(line) - len(line.lstrip()))
            yield Span("ignored", start, position)
        elif match["directive"] == "math":
            position = _block_end(text, start, len(match["indent"]))
            body, label = _without_options(text[match.end() : position])
            # A blank line separates equations.
            body = re.sub(r"(?<=\S)(?=[ \t]*\n[ \t]*\n\s*\S)", r"\\\\", body)
            yield Span("display", start, position, body, match.end(), label)
        elif match["comment"] is not None or match["directive"] in (
            "code",
            "code-block",
            "sourcecode",
            "raw",
        ):
            position = _block_end(text, start, len(match["indent"]))
            yield Span("comment", start, position, text[match.end() : position], match.end())


def _block_end(text: str, start: int, indent: int) -> int:
    """Return the end of the lines after `start` that are blank or indented further."""
    outdented = re.compile(rf"\n[ \t]{{0,{indent}}}\S").search(text, start)
    return outdented.start() if outdented else len(text)
