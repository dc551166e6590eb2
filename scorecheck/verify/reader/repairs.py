"""Small edits to a refuted step. One is suggested only if the step is then proved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from scorecheck.verify.reader.cleaning import clean
from scorecheck.verify.reader.letters import letter_of
from scorecheck.verify.reader.problems import Problem
from scorecheck.verify.reader.tokens import (
    CLOSERS,
    OPENERS,
    Token,
    Tokens,
    closing,
    latex,
    outermost,
    tokenize,
)

MAX_EDITS = 48
"""For each side."""
MAX_EDITED_TOKENS = 400
_INDICES = ("t", "i", "j", "k", "l")


@dataclass(frozen=True)
class Edit:
    code: str
    description: str
    tokens: list[Token]


def repair(
    sides: Sequence[Tokens], is_proved: Callable[[Tokens, Tokens], bool], *, is_costly: bool
) -> tuple[str, str] | None:
    """Return the code and the hint of the first edit, to either side, after which the step is proved."""
    if sum(map(len, sides)) > MAX_EDITED_TOKENS:
        return None
    texts = [token.text for side in sides for token in side]
    budgets = [MAX_EDITS // 16 if is_costly else MAX_EDITS] * 2
    for editor in (_discounts, _gradients, _swaps, _constants, _signs, _indices, _factors):
        for which in (1, 0):
            for edit in islice(editor(sides[which], texts), budgets[which]):
                budgets[which] -= 1
                edited = [edit.tokens if n == which else side for n, side in enumerate(sides)]
                try:
                    if is_proved(*edited):
                        name = ("left", "right")[which]
                        hint = (
                            f"the step is proved with {edit.description.format(name)}: {latex(edit.tokens)}"
                        )
                        return edit.code, hint
                except Problem:
                    continue
    return None


def _spliced(side: Tokens, start: int, end: int, new: str | Tokens) -> list[Token]:
    inserted = clean(tokenize(f" {new}")).tokens if isinstance(new, str) else new
    return [*side[:start], *inserted, *side[end:]]


def _group_end(side: Tokens, start: int) -> int:
    return closing(side, start, side[start].text, OPENERS[side[start].text]) + 1


def _after_scripts(side: Tokens, position: int) -> int:
    position += 1
    while position < len(side) and side[position].text in ("_", "^"):
        position = _group_end(side, position + 1)
    return position


def _places(side: Tokens, *texts: str) -> list[int]:
    return [position for position, token in enumerate(side) if token.text in texts]


def _discounts(side: Tokens, texts: Sequence[str]) -> Iterator[Edit]:
    for position in _places(side, "\\sum"):
        written = [token.text for token in side[position + 1 : position + 5]]
        if written[:2] == ["_", "{"] and written[2] in ("t", "h", "k") and written[3] != "'":
            end = _after_scripts(side, position)
            if "\\nabla" in texts or "\\partial" in texts:
                tokens = _spliced(side, end, end, f"\\gamma^{written[2]}")
                yield Edit("dropped-discount", f"γ^{written[2]} in the sum on the {{}}", tokens)


def _gradients(side: Tokens, texts: Sequence[str]) -> Iterator[Edit]:
    if "\\theta" not in texts:
        return
    for position in _places(side, "\\log"):
        if not any(token.text in ("\\nabla", "\\partial") for token in side[max(0, position - 6) : position]):
            yield Edit(
                "missing-gradient",
                "a ∇ before a logarithm on the {}",
                _spliced(side, position, position, "\\nabla_\\theta"),
            )
    for position in _places(side, "\\nabla"):
        end = _after_scripts(side, position)
        if end < len(side) and side[end].text == "\\log":
            yield Edit("missing-logarithm", "a logarithm removed on the {}", _spliced(side, end, end + 1, ""))
        elif end < len(side) and side[end].text in ("\\pi", "P", "p", "q"):
            yield Edit(
                "missing-logarithm", "a logarithm after ∇ on the {}", _spliced(side, end, end, "\\log")
            )


def _swaps(side: Tokens, _: Sequence[str]) -> Iterator[Edit]:
    for position in _places(side, "\\frac"):
        middle = _group_end(side, position + 1)
        end = _group_end(side, middle)
        if side[position + 2].text not in ("\\partial", "1"):
            swapped = [*side[middle:end], *side[position + 1 : middle]]
            yield Edit(
                "swapped-arguments",
                "a fraction on the {} turned over",
                _spliced(side, position + 1, end, swapped),
            )
    for start in _places(side, "(", "["):
        end, depth, bars = _group_end(side, start) - 1, 0, []
        for position in range(start + 1, end):
            depth += (side[position].text in OPENERS) - (side[position].text in CLOSERS)
            bars += [position] if depth == 0 and side[position].text == "\\|" else []
        if len(bars) == 1:
            swapped = [*side[bars[0] + 1 : end], side[bars[0]], *side[start + 1 : bars[0]]]
            yield Edit(
                "swapped-arguments",
                "the divergence's arguments swapped on the {}",
                _spliced(side, start + 1, end, swapped),
            )


def _multiplied(side: Tokens, factor: str) -> list[Token]:
    depth, is_sum = 0, False
    for token in side:
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        is_sum |= depth == 0 and token.text in ("+", "-")
    return _spliced([Token("("), *side, Token(")")] if is_sum else side, 0, 0, factor)


def _constants(side: Tokens, texts: Sequence[str]) -> Iterator[Edit]:
    if [token.text for token in side] == ["0"]:
        return
    for start in _places(side, "\\frac"):
        if [token.text for token in side[start + 1 : start + 7]] == ["{", "1", "}", "{", "2", "}"]:
            yield Edit(
                "wrong-constant", "a factor 1/2 removed on the {}", _spliced(side, start, start + 7, "")
            )
    factors = {"1/2": "\\frac{1}{2}", "2": "2"}
    for size in (size for size in "mNnKG" if size in texts and "\\sum" in texts):
        factors[f"({size} - 1)/{size}"] = f"\\frac{{{size}-1}}{{{size}}}"
        factors[f"{size}/({size} - 1)"] = f"\\frac{{{size}}}{{{size}-1}}"
        factors[f"1/{size}"] = f"\\frac{{1}}{{{size}}}"
    for spoken, factor in factors.items():
        yield Edit("wrong-constant", f"the {{}} side multiplied by {spoken}", _multiplied(side, factor))


def _in_script(side: Tokens) -> list[bool]:
    marks = [False] * len(side)
    for position in _places(side, "_", "^"):
        end = _group_end(side, position + 1)
        marks[position:end] = [True] * (end - position)
    return marks


def _signs(side: Tokens, _: Sequence[str]) -> Iterator[Edit]:
    scripts = _in_script(side)
    signs = [position for position in _places(side, "+", "-") if not scripts[position]]
    outer = {position for position, _ in outermost(side)}
    for position in reversed(signs):
        if position not in outer and side[position - 1].text not in OPENERS:
            description = f"a product in place of a `{side[position].text}` on the {{}}"
            yield Edit("wrong-operator", description, _spliced(side, position, position + 1, "\\cdot"))
    for position in signs:
        is_unary = position == 0 or side[position - 1].text in OPENERS
        new = "-" if side[position].text == "+" else "" if is_unary else "+"
        yield Edit("wrong-sign", "a sign changed on the {}", _spliced(side, position, position + 1, new))
    if side[0].text not in ("-", "0"):
        yield Edit("wrong-sign", "the {} side negated", _multiplied(side, "-"))


def _indices(side: Tokens, texts: Sequence[str]) -> Iterator[Edit]:
    scripts = _in_script(side)
    following = [token.text for token in side[1:]] + ["", ""]
    letters = [letter for letter in _INDICES if letter in texts]
    has_prime = any(a == "t" and b == "'" for a, b in pairwise(texts))
    options = [*letters, *(["t'"] if has_prime else [])]
    places = [n for n in _places(side, *letters) if scripts[n] and following[n] != "="]
    sums = _places(side, "\\sum", "\\prod")
    if sums:
        # The outer index used all through the innermost sum's summand.
        body = _after_scripts(side, sums[-1])
        own = "".join(token.text for token in side[sums[-1] + 3 : sums[-1] + 5]).rstrip("=}")
        for letter in (letter for letter in letters if letter != own and own in options):
            tokens = list(side)
            for position in reversed(
                [n for n in places if n > body and side[n].text == letter and following[n] != "'"]
            ):
                if side[position - 1].text != "-":
                    tokens = _spliced(tokens, position, position + 1, own)
            yield Edit("wrong-index", f"{own} in place of {letter} in the last sum on the {{}}", tokens)
    elif "t" in letters and not any(text == "\\sum" for text in texts):
        for position in _places(side, "\\mathbb{E}")[:1]:
            start = _after_scripts(side, position) + 1
            yield Edit("missing-sum", "a sum over t on the {}", _spliced(side, start, start, "\\sum_t"))
    for position in (n + 1 for n in _places(side, "=") if scripts[n] and "t" in letters):
        end = next(n for n in range(position, len(side)) if side[n].text == "}")
        written = latex(side[position:end]).replace(" ", "")
        # The nearest start comes first, since a sum from 0 is often right as well.
        for limit in ("t", "t+1", "0") if "t" in written else ("0", "t", "t+1"):
            if limit != written:
                yield Edit(
                    "wrong-index",
                    f"a sum on the {{}} starting at {limit}",
                    _spliced(side, position, end, limit),
                )
    for position in reversed(places):
        end = position + 1 + (following[position] == "'")
        old = "".join(token.text for token in side[position:end])
        is_shifted = following[end - 1] in ("+", "-") and following[end] == "1"
        replacements = (
            [(end + 2, old)]
            if is_shifted
            else [(end, f"{old}+1"), *((end, new) for new in options if new != old)]
        )
        if side[position - 2].text == "^" and old != "t" and "t" in letters:
            replacements.insert(0, (end, f"{old}-t"))
        for stop, new in replacements:
            description = f"{new} in place of {latex(side[position:stop]).replace(' ', '')} on the {{}}"
            yield Edit("wrong-index", description, _spliced(side, position, stop, new))


def _factors(side: Tokens, texts: Sequence[str]) -> Iterator[Edit]:
    scripts = _in_script(side)
    for name in ("\\gamma", "\\lambda"):
        for position, token in enumerate(side):
            letter = (letter_of(token.text) or " ")[0]
            if (
                not scripts[position]
                and position
                and (letter in "VQAGv" or token.text == "\\sum")
                and "\\nabla" not in texts
            ):
                yield Edit(
                    "missing-factor",
                    f"a factor {letter_of(name)} on the {{}}",
                    _spliced(side, position, position, name),
                )
    yield Edit(
        "wrong-power",
        "the {} side squared",
        _spliced([Token("("), *side, Token(")")], len(side) + 2, len(side) + 2, "^2"),
    )
