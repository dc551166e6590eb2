"""LaTeX as a list of tokens, and back."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scorecheck.verify.reader.problems import MAX_TOKENS, Unread, over_limit
from scorecheck.verify.reader.vocabulary import ACCENTS, LETTERS, SYNONYMS, WORDS

_TOKEN = re.compile(
    r"%.*|\\[A-Za-z]+|\\(?:.|\n)|[A-Za-z]+(?![\u0300-\u036f])|[0-9]+(?:\.[0-9]+)?|#[0-9]|:=|=:|\.\.\.|\s+|.[\u0300-\u036f]?"
)
_ACCENT_COMMANDS = {mark: command for command, mark in ACCENTS.items()}
# What is left of a command when a string's escapes (\n, \t, \f, \a, \r, \b, \v) have eaten its start.
_REMAINS = {
    command[2:]: command
    for command in (*LETTERS, *SYNONYMS, *SYNONYMS.values(), "\\right", "\\text", "\\begin", "\\bar")
    if command[:2] in ("\\a", "\\b", "\\f", "\\n", "\\r", "\\t", "\\v") and len(command) > 4
}
OPENERS = {
    "(": ")",
    "[": "]",
    "\\{": "\\}",
    "{": "}",
    "\\langle": "\\rangle",
    "\\begin{matrix}": "\\end{matrix}",
}
CLOSERS = frozenset(OPENERS.values())


class Token(NamedTuple):
    text: str
    line: int = 0
    spaced: bool = False
    """White space stood before it, which matters only in words."""


Tokens = Sequence[Token]


def tokenize(text: str, lines: Sequence[int] = (0,)) -> list[Token]:
    tokens: list[Token] = []
    row, spaced = 0, False
    for match in _TOKEN.finditer(text):
        found = match[0]
        if found.isspace() or found[0] == "%":
            spaced = True
        else:
            line = lines[min(row, len(lines) - 1)]
            for part in [found] if found.isascii() else _spelled(found):
                tokens.append(Token(part, line, spaced))
                spaced = False
            if len(tokens) > MAX_TOKENS:
                raise over_limit(f"the formula has more than {MAX_TOKENS:,} tokens")
        row += found.count("\n")
    return tokens


def _spelled(found: str) -> list[str]:
    """Return the tokens for a character such as ĝ or ²."""
    if found in SYNONYMS:
        return [found]
    letter, *marks = list(unicodedata.normalize("NFD", found))
    if len(marks) == 1 and marks[0] in _ACCENT_COMMANDS:
        return [_ACCENT_COMMANDS[marks[0]], letter]
    form = unicodedata.decomposition(found[0]).partition(" ")[0]
    plain = unicodedata.normalize("NFKC", found)
    if form == "<fraction>":
        return ["\\frac", *(part for number in plain.split("⁄") for part in ("{", number, "}"))]
    if form in ("<super>", "<sub>"):
        return ["^" if form == "<super>" else "_", "\\top" if found == "ᵀ" else plain]
    return [] if unicodedata.category(found[0]) == "Cf" else [plain]


def require_backslashes(tokens: Tokens) -> None:
    """Refuse a formula that has passed through a string with escapes."""
    lost = [
        _REMAINS[token.text]
        for before, token in zip([Token(""), *tokens], tokens, strict=False)
        if token.text in _REMAINS and (token.spaced or before.text in ("", "\a", "\b"))
    ]
    words = ("\\begin", "\\text", "\\bar", "\\beta", "\\right", "\\bullet", "\\vert", "\\ast")
    if lost and (len(lost) > 1 or lost[0] not in words):
        names = ", ".join(f"`{command[2:]}` was {command}" for command in dict.fromkeys(lost))
        raise Unread(
            f"This formula has lost backslashes: {names}.",
            code="lost-backslash",
            hint="restore them. A program read \\n, \\t, \\f, \\a or \\r in the text as an escape.",
        )


def is_word(run: str) -> bool:
    return run in WORDS or len(run) >= 4


def word_of(token: Token) -> str | None:
    """Return the letters of a cleaned word or phrase."""
    return token.text[6:-1] if token.text.startswith("\\text{") else None


def argument(tokens: Tokens, start: int) -> tuple[list[Token], int]:
    """Return a command's argument without its braces, and the position after it."""
    if start >= len(tokens):
        raise Unread("A command lacks its argument.", code="broken-formula")
    if tokens[start].text != "{":
        return [tokens[start]], start + 1
    end = closing(tokens, start, "{", "}")
    return list(tokens[start + 1 : end]), end + 1


def closing(tokens: Tokens, start: int, opener: str, closer: str) -> int:
    depth = 0
    for position in range(start, len(tokens)):
        depth += (tokens[position].text == opener) - (tokens[position].text == closer)
        if depth == 0:
            return position
    raise Unread(f"A `{opener}` is never closed.", code="broken-formula")


def outermost(tokens: Tokens) -> Iterator[tuple[int, Token]]:
    """Yield the tokens that no bracket encloses, with their positions."""
    depth = 0
    for position, token in enumerate(tokens):
        if token.text in OPENERS:
            depth += 1
        elif token.text in CLOSERS:
            depth = max(0, depth - 1)
        elif depth == 0:
            yield position, token


def plain(tokens: Iterable[Token]) -> str:
    """Return tokens as the words that they spell."""
    parts = ((" " if token.spaced else "") + token.text for token in tokens if token.text not in ("{", "}"))
    return "".join(parts)


def latex(tokens: Iterable[Token]) -> str:
    text = ""
    for token in tokens:
        joins = token.text[0].isalnum() and re.search(r"\\[A-Za-z]+$", text[-20:])
        text += " " + token.text if text and (token.spaced or joins) else token.text
    return text
