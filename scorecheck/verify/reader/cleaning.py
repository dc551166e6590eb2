"""Removing typography, so that the parser sees one spelling of each thing.

Afterwards a letter with its font and accent is one token, a word or phrase is one `\\text{...}` token,
and braces remain only around arguments and scripts.
"""

import re
from dataclasses import dataclass, field

from scorecheck.verify.reader import vocabulary as words
from scorecheck.verify.reader.problems import MAX_NESTING, Unread, too_deep
from scorecheck.verify.reader.tokens import Token, Tokens, argument, closing, is_word, outermost, plain

_TAKES = {"\\frac": 2, "\\sqrt": 1, "^": 1, "_": 1}
_SWITCHES = {"\\rm": "\\mathrm", "\\cal": "\\mathcal", "\\sf": "\\mathsf"}
_BINDERS = ("\\sum", "\\int", "\\prod", "\\nabla", "\\mathbb{E}", "\\partial")


@dataclass(frozen=True)
class Note:
    """What is written under or over a brace."""

    braced: list[Token]
    note: list[Token]
    enclosed: bool
    """An operator or bracket around the brace may be part of what the note means."""


@dataclass
class Cleaned:
    tokens: list[Token] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def clean(tokens: Tokens) -> Cleaned:
    notes: list[Note] = []
    return Cleaned(_Cleaner(tokens, notes, 0).run(), notes)


class _Cleaner:
    def __init__(self, tokens: Tokens, notes: list[Note], depth: int) -> None:
        if depth > MAX_NESTING:
            raise too_deep()
        self.tokens, self.notes, self.depth = list(tokens), notes, depth
        self.position = 0
        self.done: list[Token] = []

    def run(self) -> list[Token]:
        while self.position < len(self.tokens):
            token = self.tokens[self.position]
            self.position += 1
            self.read(token._replace(text=words.SYNONYMS.get(token.text, token.text)))
        return self.done

    def inner(self, tokens: Tokens) -> list[Token]:
        return _Cleaner(tokens, self.notes, self.depth + 1).run()

    def next_is(self, *texts: str) -> bool:
        return self.position < len(self.tokens) and self.tokens[self.position].text in texts

    def argument(self) -> list[Token]:
        """Return the next argument as written.

        Without braces it is one character, or one command's result.
        """
        start = self.position
        found, self.position = argument(self.tokens, start)
        first = self.tokens[start]
        if first.text.isalnum() and len(first.text) > 1 and first.text not in ("old", "ref", "new", "KL"):
            self.position -= 1
            self.tokens[start] = first._replace(text=first.text[1:], spaced=False)
            return [first._replace(text=first.text[0])]
        command = words.SYNONYMS.get(first.text, first.text)
        takes_one = (words.TEXT, words.UPRIGHT, words.FONTS, words.ACCENTS, words.TRANSPARENT)
        for _ in range(_TAKES.get(command, 0) if command[0] == "\\" else 0):
            self.argument()
        if any(command in group for group in takes_one):
            self.argument()
        return found if first.text == "{" else self.tokens[start : self.position]

    def skip_option(self) -> None:
        if self.next_is("*"):
            self.position += 1
        if self.next_is("["):
            self.position = closing(self.tokens, self.position, "[", "]") + 1

    def emit(self, like: Token, *texts: str) -> None:
        self.done += [Token(text, like.line, like.spaced and not n) for n, text in enumerate(texts)]

    def group(self, like: Token, tokens: Tokens) -> None:
        self.done += [Token("{", like.line), *tokens, Token("}", like.line)]

    def read(self, token: Token) -> None:
        text = token.text
        if joined := re.fullmatch(r"(log|exp)([A-Zpq])", text):
            self.emit(token, f"\\{joined[1]}", joined[2])
        elif text.isascii() and text.isalpha():
            self.word(token, text) if is_word(text) else self.emit(token, *text)
        elif text in words.SPACING:
            pass
        elif text in words.SIZES:
            self.position += self.next_is(".")
        elif text in _TAKES:
            self.with_arguments(token)
        elif text == "{":
            self.position -= 1
            self.braces(token, self.argument())
        elif text in words.TRANSPARENT or text in words.COLOURED:
            if text in words.COLOURED:
                self.skip_option()
                self.argument()
            self.done += self.inner(self.argument())
        elif text in words.DISCARDED:
            self.skip_option()
            self.argument()
        elif text in words.TEXT or text in words.UPRIGHT:
            self.position += self.next_is("*")
            self.upright(token, self.argument())
        elif text in _SWITCHES:
            rest, self.position = self.tokens[self.position :], len(self.tokens)
            self.done += self.inner([token._replace(text=_SWITCHES[text]), Token("{"), *rest, Token("}")])
        elif text in words.FONTS or text in words.ACCENTS:
            self.dressed(token, self.inner(self.argument()))
        elif text in ("\\underbrace", "\\overbrace"):
            self.brace_with_note()
        elif text in ("\\overset", "\\underset"):
            self.stacked(token, self.argument(), self.inner(self.argument()))
        elif text == "\\substack":
            self.done += [
                t._replace(text=",") if t.text == "\\\\" else t for t in self.inner(self.argument())
            ]
        elif text in ("\\begin", "\\end"):
            self.environment(token, plain(self.argument()).strip())
        elif text in ("\\tag", "\\label"):
            self.position += self.next_is("*")
            self.emit(token, f"{text}{{{plain(self.argument()).strip()}}}")
        elif text == "\\\\":
            if re.match(
                r"\[-?[\d.]+ ?(pt|ex|em|mm|cm)\]", plain(self.tokens[self.position : self.position + 5])
            ):
                self.skip_option()
            self.emit(token, text)
        else:
            self.symbol(token)

    def symbol(self, token: Token) -> None:
        pair = (self.done[-1].text if self.done else "", token.text)
        merged = {
            ("|", "|"): "\\|", (":", "="): "\\coloneqq", ("\\arg", "\\max"): "\\argmax",
            ("\\arg", "\\min"): "\\argmin", ("\\not", "="): "\\ne", ("<", "="): "\\le", (">", "="): "\\ge",
        }.get(pair)  # fmt: skip
        self.done.append(self.done.pop()._replace(text=merged) if merged else token)

    def with_arguments(self, token: Token) -> None:
        if token.text == "\\sqrt" and self.next_is("["):
            raise Unread("Only square roots are read; write others as powers.")
        arguments = [self.argument() for _ in range(_TAKES[token.text])]
        if token.text in "^_":
            run = arguments[0]
            if (
                len(run) == 1
                and run[0].text.isalpha()
                and len(run[0].text) == 3
                and not set(run[0].text) <= set("ijkl")
            ):
                arguments = [[Token("\\text"), Token("{"), run[0], Token("}")]]
            elif run and all(part.text == "\\prime" for part in run):
                self.emit(token, *"'" * len(run))
                return
        cleaned = [self.inner(found) for found in arguments]
        if token.text not in "^_" or cleaned[0]:
            self.done.append(token)
            for found in cleaned:
                self.group(token, found)

    def braces(self, token: Token, content: Tokens) -> None:
        inner = self.inner(content)
        over = next((position for position, part in outermost(inner) if part.text == "\\over"), None)
        if over is not None:
            self.emit(token, "\\frac")
            self.group(token, inner[:over])
            self.group(token, inner[over + 1 :])
        elif self.next_is("^") and any(part.text == "^" for _, part in outermost(inner)):
            self.done += [token._replace(text="("), *inner, token._replace(text=")")]
        else:
            self.done += inner

    def word(self, token: Token, word: str) -> None:
        if operator := words.OPERATORS.get(word.lower().replace(" ", "")):
            self.symbol(token._replace(text=operator))
        elif word in ("E", "T") and token.text in words.UPRIGHT | words.TEXT:
            self.emit(token, "\\mathbb{E}" if word == "E" else "\\top")
        elif word:
            self.emit(token, word if len(word) == 1 else f"\\text{{{word}}}")

    def upright(self, token: Token, content: Tokens) -> None:
        if token.text in words.TEXT:
            parts: list[list[Token]] = [[]] if content else []
            for part in content:
                if part.text == "$":
                    parts.append([])
                else:
                    parts[-1].append(part)
            if len(parts) > 1 and re.match(r"\W*(where|for|if|with|when)\b", plain(content)):
                for number, stretch in enumerate(parts):
                    self.done += self.inner(
                        stretch if number % 2 else [token, Token("{"), *stretch, Token("}")]
                    )
                return
            phrase = plain(t._replace(text=" ") if t.text in words.SPACING - {"$"} else t for t in content)
            if "intertext" in token.text:
                self.emit(token, "\\\\")
            else:
                self.word(token, " ".join(phrase.split()))
            return
        letters = [part for part in content if part.text not in words.SPACING]
        if all(re.fullmatch(r"[A-Za-z0-9_{}-]+|\\_", part.text) for part in letters) and "_{" not in plain(
            letters
        ):
            spelled = "".join(part.text for part in letters if part.text not in "{}")
            if not re.fullmatch(r"[A-Za-z]_\w+|\d+|d[a-z]", spelled):
                self.word(token, spelled)
                return
        self.done += self.inner(content)

    def dressed(self, token: Token, content: Tokens) -> None:
        if not content:
            return
        command = words.FONTS.get(token.text, token.text)
        first, *rest = content
        if (rest and rest[0].text not in ("_", "^", "'", "(")) or first.text in ("\\frac", "("):
            raise Unread(f"{command} over more than one symbol has no known meaning.")
        if command in words.FONTS and first.text.startswith("\\text{"):
            self.done += content
        else:
            self.done += [token._replace(text=f"{command}{{{first.text}}}"), *rest]

    def brace_with_note(self) -> None:
        braced = self.inner(self.argument())
        if self.next_is("_", "^"):
            self.position += 1
            term = self.done
            for position, token in outermost(self.done):
                if token.text in ("+", "-", *words.RELATIONS):
                    term = self.done[position + 1 :]
            enclosed = self.depth > 0 or any(part.text in (*_BINDERS, "(", "[") for part in term)
            self.notes.append(Note(braced, self.inner(self.argument()), enclosed))
        self.done += braced

    def stacked(self, token: Token, small: Tokens, main: list[Token]) -> None:
        if len(main) == 1 and main[0].text in (*words.RELATIONS, *words.IMPLICATIONS):
            mark = plain(small).lower()
            if main[0].text == "=" and re.search(r"def|\\delta|\\triangle|^\s*(\.|\\cdot)\s*$", mark):
                self.emit(token, "\\coloneqq")
            else:
                self.done += [*main, *([Token("\\wanted", token.line)] if re.search(r"!|set", mark) else [])]
        else:
            self.done += main
            self.emit(token, "_" if token.text == "\\underset" else "^")
            self.group(token, self.inner(small))

    def environment(self, token: Token, name: str) -> None:
        opens = token.text == "\\begin"
        if opens and name.rstrip("*") in ("array", "alignat", "alignedat", "IEEEeqnarray", "subarray"):
            self.argument()
        elif opens and name == "aligned" and plain(self.tokens[self.position :][:3]) in ("[t]", "[b]", "[c]"):
            self.skip_option()
        if name in words.MATRICES:
            self.emit(token, f"{token.text}{{matrix}}", *(["\\cases"] if opens and "cases" in name else []))
        elif name in ("split", "aligned", "gathered", "multlined"):
            self.emit(token, f"\\{'un' if opens else 're'}count")
