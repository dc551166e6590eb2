"""Tells a critic from the other outputs of a script's networks.

A head is one number for each state: a layer of width 1, or a column that is cut out of a wider one. It is a
critic unless it goes into a log-probability, as a Gaussian's mean or a coin's logit does.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

_SOURCES, _LAYER = "_scorecheck_heads", "_scorecheck_layer"


class Head(NamedTuple):
    layer: int
    column: int


class _Output(NamedTuple):
    """What a layer returned, which views of it share."""

    layer: int
    width: int
    states: int
    address: int


@dataclass
class Heads:
    known: dict[Head, None] = field(default_factory=dict)
    of_policy: set[Head] = field(default_factory=set)

    @property
    def critics(self) -> set[Head]:
        """A layer that is read at several columns holds logits or action values."""
        others = [head for head in self.known if head not in self.of_policy]
        columns = Counter(head.layer for head in others)
        return {head for head in others if columns[head.layer] == 1}

    def of_layer(self, layer: int, output: Any) -> list[Head]:
        """The heads known so far in a layer's output."""
        width = output.shape[-1]
        if width == 1:
            self.known[Head(layer, 0)] = None
            setattr(output, _SOURCES, {Head(layer, 0)})
        else:
            setattr(output, _LAYER, _Output(layer, width, output.numel() // width, _address(output)))
        return [head for head in self.known if head.layer == layer]

    def follow(self, arguments: Sequence[Any], output: Any) -> Head | None:
        """Note which heads an operation's output depends on. Return the head that it is, if that is new."""
        if not isinstance(output, torch.Tensor):
            return None
        if sources := {head for argument in arguments for head in getattr(argument, _SOURCES, ())}:
            setattr(output, _SOURCES, sources)
        whole: _Output | None = getattr(arguments[0], _LAYER, None) if arguments else None
        if whole is None or _address(output) != whole.address:
            return None
        steps = [step for size, step in zip(output.shape, output.stride(), strict=True) if size > 1]
        if output.numel() != whole.states or any(step % whole.width for step in steps):
            setattr(output, _LAYER, whole)
            return None
        head = Head(whole.layer, output.storage_offset() % whole.width)
        setattr(output, _SOURCES, {head})
        if head in self.known:
            return None
        self.known[head] = None
        return head

    def give_to_policy(self, log_probs: Any) -> None:
        self.of_policy.update(getattr(log_probs, _SOURCES, ()))


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())
