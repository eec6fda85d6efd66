"""Converts callers' arguments to what the native module takes."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Device = Union[str, int, Iterable[Union[str, int]]]
Memory = Union[str, int, None]
Path = Union[str, "os.PathLike[str]"]
Paths = Union[Path, Iterable[Path]]


def to_numpy(value: Any, name: str) -> NDArray[Any]:
    """Like ``np.asarray``, but also takes tensors that are on a GPU, in bfloat16 or part of an autograd graph."""
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        value = value.detach().cpu()
        if "bfloat16" in str(getattr(value, "dtype", "")):
            value = value.float()
    if hasattr(value, "numpy") and not hasattr(value, "__array__"):
        value = value.numpy()
    array = np.asarray(value)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name} is {type(value).__name__} of {array.dtype}; give an array of real numbers")
    return array


def to_float32(array: NDArray[Any]) -> Array:
    # A value that overflows becomes infinite, and the native module then reports its position.
    with np.errstate(over="ignore"):
        return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])


def to_vectors(value: Any, name: str) -> Array:
    """Checks that the shape is (N, 3), and returns the values as one flat array."""
    array = to_numpy(value, name)
    if array.ndim != 2 or array.shape[1] != 3:
        raise ValueError(f"{name} has the shape {array.shape}; give (N, 3), such as by reshape(-1, 3)")
    return to_float32(array).reshape(-1)


def count(value: int, name: str, least: int) -> int:
    number = operator.index(value)
    if not least <= number < 2**32:
        raise ValueError(f"{name} is {number}; give a whole number from {least}")
    return number


def as_list(value: Device) -> str:
    """Writes one value or several as a flag takes them."""
    return ",".join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)


def as_paths(paths: Paths) -> tuple[str, ...]:
    return (os.fspath(paths),) if isinstance(paths, (str, os.PathLike)) else tuple(os.fspath(path) for path in paths)
