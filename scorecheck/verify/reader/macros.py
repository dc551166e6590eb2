"""An author's macros: recording their definitions, and expanding them within a budget."""

from dataclasses import dataclass
from functools import cache

from scorecheck.verify.reader.problems import MAX_TOKENS, Unread, over_limit
from scorecheck.verify.reader.tokens import Token, Tokens, tokenize
from scorecheck.verify.reader.vocabulary import CUSTOMARY_MACROS, SIZES

_LIKE_NEWCOMMAND = ("\\newcommand", "\\renewcommand", "\\providecommand", "\\DeclareRobustCommand")
_LIKE_DEF = ("\\def", "\\gdef", "\\edef", "\\xdef")
DEFINERS = (*_LIKE_NEWCOMMAND, *_LIKE_DEF, "\\let", "\\DeclareMathOperator", "\\DeclarePairedDelimiter")
# Their usual definitions are typography, which would hide what they mean.
_KEPT = ("\\argmax", "\\argmin", "\\coloneqq", "\\defeq", "\\eqdef", *SIZES)


@dataclass(frozen=True)
class Macro:
    body: tuple[Token, ...]
    count: int = 0
    default: tuple[Token, ...] | None = None
    """The value of the first argument, if that is optional."""


class _Input:
    """Tokens still to read, last first, so that an expansion is pushed on cheaply."""

    def __init__(self, tokens: Tokens) -> None:
        self.stack = list(reversed(tokens))

    def accept(self, text: str) -> bool:
        found = bool(self.stack) and self.stack[-1].text == text
        if found:
            self.stack.pop()
        return found

    def until(self, closer: str) -> list[Token]:
        taken: list[Token] = []
        depth = 0
        while self.stack:
            token = self.stack.pop()
            if token.text == closer and depth == 0:
                return taken
            depth += (token.text == "{") - (token.text == "}")
            taken.append(token)
        raise Unread(f"A macro's argument lacks its `{closer}`.", code="broken-formula")

    def argument(self) -> list[Token]:
        if self.accept("{"):
            return self.until("}")
        if not self.stack:
            raise Unread("A macro lacks an argument.", code="broken-formula")
        token = self.stack.pop()
        if token.text.isalnum() and len(token.text) > 1:
            self.stack.append(token._replace(text=token.text[1:], spaced=False))
            return [token._replace(text=token.text[0])]
        return [token]

    def optional(self) -> list[Token] | None:
        return self.until("]") if self.accept("[") else None


class Macros:
    def __init__(self) -> None:
        self.table: dict[str, Macro] = {}

    @classmethod
    def customary(cls) -> "Macros":
        macros = cls()
        macros.table.update(_customary())
        return macros

    def expand(self, tokens: Tokens) -> list[Token]:
        """Return the tokens with macros written out. Definitions among them are recorded and dropped."""
        pending = _Input(tokens)
        done: list[Token] = []
        budget = MAX_TOKENS
        while pending.stack:
            token = pending.stack.pop()
            if token.text in DEFINERS:
                self._define(token.text, pending)
            elif macro := self.table.get(token.text):
                expansion = self._expansion(macro, token, pending, budget)
                budget -= len(expansion) + 1
                if budget < 0:
                    raise over_limit(f"{token.text} expands to more than {MAX_TOKENS:,} tokens")
                pending.stack += reversed(expansion)
            else:
                done.append(token)
        return done

    def _expansion(self, macro: Macro, use: Token, pending: _Input, budget: int) -> list[Token]:
        arguments: list[Tokens] = []
        if macro.count:
            pending.accept("*")
        if macro.default is not None:
            given = pending.optional()
            arguments.append(macro.default if given is None else given)
        arguments += [pending.argument() for _ in range(macro.count - len(arguments))]
        values = {f"#{number}": value for number, value in enumerate(arguments, 1)}
        expansion: list[Token] = []
        for token in macro.body:
            expansion += values.get(token.text, [token._replace(line=use.line)])
            if len(expansion) > budget:
                break
        return [token._replace(spaced=use.spaced) for token in expansion[:1]] + expansion[1:]

    def _define(self, definer: str, pending: _Input) -> None:
        pending.accept("*")
        name = "".join(token.text for token in pending.argument())
        if definer in _LIKE_NEWCOMMAND:
            count = "".join(token.text for token in pending.optional() or ())
            default = pending.optional()
            macro = Macro(
                tuple(pending.argument()),
                int(count) if len(count) == 1 and count in "123456789" else 0,
                None if default is None else tuple(default),
            )
        elif definer in _LIKE_DEF:
            parameters = 0
            while pending.accept(f"#{parameters + 1}"):
                parameters += 1
            macro = Macro(tuple(pending.argument()), parameters)
        elif definer == "\\let":
            pending.accept("=")
            other = pending.argument()
            macro = self.table.get(other[0].text if other else "", Macro(tuple(other)))
        elif definer == "\\DeclareMathOperator":
            macro = Macro((Token("\\operatorname"), Token("{"), *pending.argument(), Token("}")))
        else:
            macro = Macro((*pending.argument(), Token("#2"), *pending.argument()), 2, ())
        if name.startswith("\\") and name not in _KEPT:
            self.table[name] = macro


@cache
def _customary() -> dict[str, Macro]:
    macros = Macros()
    macros.expand(tokenize(CUSTOMARY_MACROS))
    return macros.table
