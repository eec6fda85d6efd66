"""Flattens a model's parameters to the names that they would have in its checkpoint."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._arguments import Array, to_float32, to_numpy


def flatten(model: Any) -> list[tuple[str, Array]]:
    step = (
        [("step", to_float32(to_numpy(model.step, "step")))]
        if hasattr(model, "params") and hasattr(model, "step")
        else []
    )
    # Unwrap a Flax train state, whether it uses flax.optim or Optax.
    for attribute in ("optimizer", "target", "params"):
        model = model if _is_tree(model) else getattr(model, attribute, model)
    if isinstance(model, (tuple, list)) and len(model) == 2 and all(part is None or _is_tree(part) for part in model):
        model = dict(zip(("coarse", "fine"), model))
    if not _is_tree(model):
        raise TypeError(
            f"the model is a {type(model).__name__}; give a path, a tree or state dict of arrays, "
            "a module, a list of Keras weights, or a (coarse, fine) pair of those"
        )
    return list(_walk(model, [])) + step


def _walk(node: Any, keys: list[str]) -> Iterator[tuple[str, Array]]:
    if hasattr(node, "state_dict"):
        node = node.state_dict()
    elif hasattr(node, "get_weights"):
        node = node.get_weights()
    if _is_tree(node):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _walk(child, [*keys, str(key)])
    elif isinstance(node, (tuple, list)) or hasattr(node, "shape"):
        name = "/".join(keys)
        try:
            array = to_numpy(node, name)
        except TypeError:
            return  # This is not a weight, but something like a PRNG key that is stored beside the weights.
        if name.endswith("Dense_0/kernel") and array.ndim == 3:
            raise ValueError(f"`{name}` has a device axis; give flax.jax_utils.unreplicate of the parameters")
        yield name, to_float32(array)


def _is_tree(node: Any) -> bool:
    if isinstance(node, (tuple, list)):
        return not _is_numbers(node)
    return isinstance(node, Mapping) or hasattr(node, "state_dict") or hasattr(node, "get_weights")


def _is_numbers(items: tuple[Any, ...] | list[Any]) -> bool:
    """Whether nested lists form one rectangular array of numbers."""
    if all(isinstance(item, numbers.Real) for item in items):
        return True
    is_nested = all(isinstance(item, (tuple, list)) and _is_numbers(item) for item in items)
    return is_nested and len({np.shape(item) for item in items}) == 1
