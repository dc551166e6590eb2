"""Cutting displays into rows, and rows into chains of relations."""

import re
from dataclasses import dataclass, field

from scorecheck.verify.reader.extraction import Piece
from scorecheck.verify.reader.problems import MAX_SEPARATORS, over_limit
from scorecheck.verify.reader.tokens import CLOSERS, OPENERS, Token, Tokens, latex, outermost, word_of
from scorecheck.verify.reader.vocabulary import IMPLICATIONS, RELATIONS

_CONNECTOR = re.compile(
    r"\W*(where|with|and|for|if|iff|when|whenever|since|as|so|then|thus|hence|or|s\.? ?t|subject to|"
    r"such that|i\.e|while|given)\b",
    re.IGNORECASE,
)
_OPERATORS = ("+", "-", "\\cdot", "\\times", "/")
_PUNCTUATION = (",", ".", ";", "\\quad", "&")
_SEPARATORS = frozenset(["|", "\\|", "&", "\\quad", *RELATIONS])
_NUMBERED = re.compile(
    r"\\begin\{(equation|multline|dmath|(align|alignat|flalign|gather|eqnarray|IEEEeqnarray))\}"
)


@dataclass
class Row:
    piece: Piece
    tokens: list[Token] = field(default_factory=list)
    label: str | None = None
    names: list[str] = field(default_factory=list)
    """What \\label calls it."""
    remark: str = ""


@dataclass
class Link:
    """A relation sign and the side after it."""

    sign: Token
    row: Row
    right: list[Token] = field(default_factory=list)
    label: str | None = None
    wanted: bool = False
    """Written with a ! over the sign: a condition to solve."""
    runs_on: bool = False
    """Its side goes on in a new row, with no sign between the two."""

    @property
    def relation(self) -> str:
        return RELATIONS[self.sign.text]


@dataclass
class Chain:
    row: Row
    connector: str = ""
    """What joins it to the chain before: ⇒, or a word such as "where"."""
    first: list[Token] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    @property
    def sides(self) -> list[list[Token]]:
        return [self.first, *(link.right for link in self.links)]

    @property
    def last(self) -> list[Token]:
        return self.links[-1].right if self.links else self.first


class Counter:
    """LaTeX's equation numbers."""

    def __init__(self) -> None:
        self.count = 0

    def pass_over(self, piece: Piece) -> None:
        """Count the numbers of a formula that could not be cut into rows."""
        if environment := _NUMBERED.match(piece.text):
            rows = re.split(r"\\\\", piece.text) if environment[2] else [piece.text]
            self.count += sum(not re.search(r"\\(nonumber|notag|tag)\b", row) for row in rows)

    def next(self) -> str:
        self.count += 1
        return str(self.count)


def rows_of(piece: Piece, tokens: Tokens, counter: Counter | None) -> list[Row]:
    """Return the rows with their labels. Rows inside one `split` or `aligned` share a label."""
    environment = _NUMBERED.match(piece.text)
    groups: list[list[Row]] = [[Row(piece)]]
    unnumbered = set()
    in_matrix = in_split = 0
    for token in tokens:
        text, row = token.text, groups[-1][-1]
        in_matrix += (text == "\\begin{matrix}") - (text == "\\end{matrix}")
        if text in ("\\uncount", "\\recount"):
            in_split += 1 if text == "\\uncount" else -1
        elif text == "\\\\" and not in_matrix:
            shares = in_split or (environment and not environment[2])
            groups[-1].append(Row(piece)) if shares else groups.append([Row(piece)])
        elif text in ("\\nonumber", "\\notag"):
            unnumbered.add(len(groups) - 1)
        elif text.startswith("\\tag{"):
            row.label = text[5:-1].strip("()")
        elif text.startswith("\\label{"):
            row.names.append(text[7:-1])
        else:
            row.tokens.append(token)
    for number, group in enumerate(groups):
        for row in group:
            _take_written_label(row)
        label = next((row.label for row in group if row.label), piece.label)
        names = [name for row in group for name in row.names]
        if not label and counter and environment and number not in unnumbered:
            label = counter.next()
        for row in group:
            row.label, row.names = row.label or label or next(iter(names), None), names
    rows = [row for group in groups for row in group if row.tokens]
    if any(sum(token.text in _SEPARATORS for token in row.tokens) > MAX_SEPARATORS for row in rows):
        raise over_limit(f"a row has more than {MAX_SEPARATORS} bars, spaces and relations")
    return rows


def _take_written_label(row: Row) -> None:
    """Move a trailing `\\quad (12)` into the label."""
    tokens = _trimmed(row.tokens)
    texts = [token.text for token in tokens[-6:]]
    found = re.search(
        r"(?:^|\\quad|&|\\eqno|[.,] )\s*(?:\\text\{)?\( ?(\d+(?:\.\d+)*(?: ?[a-z])?) ?\)\}?$", " ".join(texts)
    )
    if found:
        row.label = found[1].replace(" ", "")
        start = max(position for position, token in enumerate(tokens) if "(" in token.text)
        row.tokens = [token for token in tokens[:start] if token.text != "\\eqno"]


def _trimmed(tokens: Tokens) -> list[Token]:
    end = len(tokens)
    while end and tokens[end - 1].text in _PUNCTUATION:
        end -= 1
    return list(tokens[:end])


def _take_remark(row: Row) -> None:
    """Move the words that justify a row out of its mathematics."""
    tokens = row.tokens
    started = False
    depth = 0
    for position, token in enumerate(tokens):
        before = tokens[position - 1].text if position else ""
        if (
            started
            and depth <= 0
            and before not in (*_OPERATORS, *RELATIONS)
            and _is_remark(tokens, position)
        ):
            words = (
                word_of(part) or latex([part]) for part in tokens[position:] if part.text not in _PUNCTUATION
            )
            row.tokens, row.remark = (
                tokens[:position],
                re.sub(r"^\((.*)\)$", r"\1", " ".join(words)).strip("; "),
            )
            return
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        started = started or (
            token.text not in (*_PUNCTUATION, *_OPERATORS, *RELATIONS) and not word_of(token)
        )


def _is_remark(tokens: Tokens, position: int) -> bool:
    token, before = tokens[position], tokens[position - 1].text
    if token.text in ("\\because", "\\triangleright", "\\checkmark"):
        return True
    apart = before in ("&", "\\quad")
    if token.text in _PUNCTUATION or not (apart or word_of(token)):
        return False
    rest = tokens[position + 1 :]
    if apart and [part.text for part in tokens[:position] if part.text not in _PUNCTUATION][-1] in (
        *RELATIONS,
        *_OPERATORS,
    ):
        return False
    phrases = [word for _, part in outermost(tokens[position:]) if (word := word_of(part)) and " " in word]
    is_after_sign = any(part.text in RELATIONS for part in tokens[:position]) and token.text not in (
        *RELATIONS,
        *_OPERATORS,
    )
    if before == "&" and is_after_sign and phrases and not any(map(_CONNECTOR.match, phrases[:1])):
        return not any(part.text == "&" for part in rest)
    if token.text in ("(", "["):
        has_words = any(" " in (word_of(part) or "") for part in rest) or bool(rest and word_of(rest[0]))
        has_words = has_words or (token.text == "[" and len(_trimmed(rest)) == 2 and rest[0].text.isdigit())
        is_aside = any(part.text in ("\\because", *RELATIONS) for _, part in outermost(rest[:-1]))
        return apart and (has_words or is_aside)
    word = word_of(token)
    if word is None:
        return False
    has_relation = any(part.text in RELATIONS for _, part in outermost(rest))
    if connector := _CONNECTOR.match(word):
        return not has_relation or connector[1].lower() in ("since", "as")
    is_applied = bool(rest) and rest[0].text in ("(", "[", "_", "^")
    return " " in word or word[0] in "(;[" or (apart and not is_applied and not has_relation)


class Chains:
    """Collects a document's chains. A row that starts with a sign continues the chain before it."""

    def __init__(self) -> None:
        self.chains: list[Chain] = []
        self.open: Chain | None = None
        """The displayed chain that a later row may continue."""
        self.depth = 0
        self.connector = ""

    def interrupt(self) -> None:
        self.open = None

    def add(self, rows: list[Row]) -> list[Chain]:
        """Return the chains that these rows, of one formula, start."""
        known = len(self.chains)
        self.depth = 0
        for number, row in enumerate(rows):
            _take_remark(row)
            if tokens := [token for token in row.tokens if token.text not in _PUNCTUATION]:
                self._add(row, self._continued(row, tokens, rows[number + 1 :], is_first=number == 0))
        for chain in filter(None, [*self.chains[known:], self.open]):
            chain.last[:] = _trimmed(chain.last)
        return self.chains[known:]

    def _continued(self, row: Row, tokens: Tokens, later: list[Row], *, is_first: bool) -> Chain | None:
        piece, first = row.piece, tokens[0].text
        if piece.kind == "inline":
            adjacent = first in RELATIONS and not piece.gap.strip() and self.chains
            return self.chains[-1] if adjacent else None
        if self.open is None or first in IMPLICATIONS or self.connector:
            return None
        if first in RELATIONS:
            return self.open
        if is_first and piece.gap.strip():
            return None
        chain = self.chains[-1] if not is_first else self.open
        if self.depth > 0 or not chain.last or chain.last[-1].text in _OPERATORS:
            return chain
        has_relation = any(token.text in RELATIONS for _, token in outermost(tokens))
        if first in _OPERATORS:
            return chain if first != "-" or not has_relation or not chain.links else None
        following = next((t.text for other in later for t in other.tokens if t.text not in _PUNCTUATION), "")
        is_indented = row.tokens[0].text in ("&", "\\quad")
        starts_anew = has_relation or is_first or (following in RELATIONS and not is_indented)
        if starts_anew or word_of(tokens[0]):
            return None
        if chain.links:
            chain.links[-1].runs_on = True
        return chain

    def _add(self, row: Row, chain: Chain | None) -> None:
        if chain is None:
            self.depth = 0
        in_matrix = 0
        for position, token in enumerate(row.tokens):
            text = token.text
            in_matrix += (text == "\\begin{matrix}") - (text == "\\end{matrix}")
            connector = self._connector(row.tokens, position, chain) if self.depth == 0 else None
            if connector is not None:
                chain, self.connector = (
                    None,
                    self.connector if connector == "," and self.connector else connector,
                )
                continue
            if text in ("&", "\\quad") and not in_matrix:
                continue
            if chain is None:
                chain = self._start(row)
            if self.depth == 0 and text in RELATIONS:
                chain.last[:] = _trimmed(chain.last)
                chain.links.append(Link(token, row, label=row.label))
            elif text == "\\wanted" and chain.links:
                chain.links[-1].wanted = True
            else:
                chain.last.append(token)
                if chain.links:
                    chain.links[-1].label = chain.links[-1].label or row.label
                self.depth = max(0, self.depth + (text in OPENERS) - (text in CLOSERS))
        if self.connector != "⇒":
            self.connector = ""

    def _start(self, row: Row) -> Chain:
        chain = Chain(row, self.connector)
        self.chains.append(chain)
        is_aside = self.open and self.open.links and self.open.links[-1].row is row and self.connector != "⇒"
        if row.piece.kind == "display" and not is_aside:
            self.open = chain
        self.connector = ""
        return chain

    def _connector(self, tokens: Tokens, position: int, chain: Chain | None) -> str | None:
        """Return how the token ends a chain, or None if it does not."""
        text, word = tokens[position].text, word_of(tokens[position])
        if text in IMPLICATIONS:
            return "⇒"
        if text == "\\forall":
            return "for"
        if word and (found := _CONNECTOR.match(word)):
            return "⇒" if found[1].lower() in ("so", "then", "thus", "hence") else found[1].lower()
        if word and chain is None and (" " in word or word.endswith(":")):
            return ","
        if text in (",", ";") or (text == "." and position + 1 < len(tokens)):
            return ","
        if text in ("&", "\\quad") and chain and chain.links and chain.last:
            rest = [token for token in tokens[position:] if token.text not in ("&", "\\quad")]
            is_new = (
                rest
                and rest[0].text not in (*RELATIONS, *_OPERATORS)
                and chain.last[-1].text not in _OPERATORS
            )
            if is_new and any(token.text in RELATIONS for _, token in outermost(rest)):
                return ","
        return None
