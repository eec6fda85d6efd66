"""Scores, and mip-NeRF's ``visualize_suite``, which work on a part of an image at a time to bound their memory."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Array, Device, Memory, Paths, as_list, as_paths, to_float32, to_numpy


def _new(device: str, memory: Memory, net: str | None = None, weights: Paths = ()) -> _native.Metrics:
    return _native.Metrics({"device": device, "memory": memory, "lpips": net, "lpips_weights": weights})


# Devices are kept open, because opening one and compiling its shaders takes longer than any call.
_open = functools.lru_cache(maxsize=2)(_new)
_lock = threading.RLock()


def _image(value: ArrayLike, name: str, max_val: float | None) -> Array:
    array = to_numpy(value, name)
    if array.ndim < 2 or array.size == 0:
        raise ValueError(f"{name} has the shape {array.shape}; give (H, W), (H, W, C) or (..., H, W, C)")
    if max_val is None:
        max_val = np.iinfo(array.dtype).max if array.dtype.kind == "u" and array.dtype.itemsize <= 2 else 1
        if max_val == 1 and array.dtype.kind in "iu" and array.max() > 1:
            raise ValueError(f"{name} holds {array.dtype} up to {array.max()}; give max_val, the value of white")
    if not 0 < max_val < math.inf:
        raise ValueError(f"max_val is {max_val}; give the value of white")
    image = to_float32(array)
    return image if max_val == 1 else image / np.float32(max_val)


def _pairs(a: ArrayLike, b: ArrayLike, max_val: float | None) -> tuple[tuple[int, ...], list[tuple[Array, Array]]]:
    """The common shape, and the batch's images as (H, W, C)."""
    first, second = _image(a, "a", max_val), _image(b, "b", max_val)
    if first.shape != second.shape:
        raise ValueError(f"a has the shape {first.shape} and b {second.shape}; give images of one shape")
    each = (*first.shape, 1) if first.ndim == 2 else first.shape[-3:]
    return first.shape, list(zip(first.reshape(-1, *each), second.reshape(-1, *each)))


def _per_image(results: list[Any], shape: tuple[int, ...]) -> Any:
    return results[0] if len(shape) <= 3 else np.reshape(results, shape[:-3] + np.shape(results[0]))


def _plane(value: ArrayLike, name: str) -> Array:
    array = to_numpy(value, name)
    if array.shape[2:] not in ((), (1,)) or array.ndim < 2 or array.size == 0:
        raise ValueError(f"{name} has the shape {array.shape}; give (H, W)")
    return to_float32(array).reshape(*array.shape[:2], 1)


def psnr(a: ArrayLike, b: ArrayLike, *, max_val: float | None = None) -> Any:
    """The PSNR in dB: a float, or an array of them for a batch. Arguments are as for `ssim`."""
    shape, pairs = _pairs(a, b, max_val)
    return _per_image([_native.psnr(*pair) for pair in pairs], shape)


@overload
def ssim(
    a: ArrayLike,
    b: ArrayLike,
    return_map: Literal[True],
    *,
    max_val: float | None = ...,
    device: Device = ...,
    memory: Memory = ...,
) -> Array: ...
@overload
def ssim(
    a: ArrayLike,
    b: ArrayLike,
    return_map: bool = ...,
    *,
    max_val: float | None = ...,
    device: Device = ...,
    memory: Memory = ...,
) -> Any: ...
def ssim(
    a: ArrayLike,
    b: ArrayLike,
    return_map: bool = False,
    *,
    max_val: float | None = None,
    device: Device = "auto",
    memory: Memory = None,
) -> Any:
    """mip-NeRF's SSIM: per channel, with an 11 x 11 Gaussian window of sigma 1.5 and no padding.

    Args:
        a, b: images of one shape: (H, W), (H, W, C), or a batch (..., H, W, C).
        return_map: whether to return the map, of H - 10 by W - 10 pixels, in place of its mean.
        max_val: the value of white. By default 255 for uint8, 65535 for uint16, and else 1.
        device, memory: as for `Renderer`.

    Returns:
        A float, an array of them for a batch, or the map.
    """
    if isinstance(return_map, float) or return_map not in (False, True):
        raise TypeError(f"return_map is {return_map!r}; give True or False, and max_val by its name")
    shape, pairs = _pairs(a, b, max_val)
    with _lock:
        metrics = _open(as_list(device), memory)
        results = _per_image([(metrics.map if return_map else metrics.score)("ssim", *it) for it in pairs], shape)
    return results[..., 0] if return_map and len(shape) == 2 else results


def lpips(
    a: ArrayLike,
    b: ArrayLike,
    net: str = "alex",
    *,
    return_map: bool = False,
    lpips_weights: Paths = (),
    max_val: float | None = None,
    device: Device = "auto",
    memory: Memory = None,
) -> Any:
    """LPIPS 0.1, as the ``lpips`` package gives it with ``normalize=True``.

    Args:
        a, b: RGB or grey images of one shape: (H, W), (H, W, C), or a batch (..., H, W, C).
        net: "alex", which needs 31 pixels on each side, or "vgg", which needs 16.
        return_map: whether to return the map (..., H, W) in place of its mean.
        lpips_weights: files that hold the backbone, or other linear layers. By default the backbone comes from the
            caches of torchvision and Hugging Face.
        max_val, device, memory: as for `ssim`.

    Returns:
        A float, an array of them for a batch, or the map.
    """
    if net not in ("alex", "vgg"):
        raise ValueError(f'net is {net!r}; give "alex" or "vgg"')
    shape, pairs = _pairs(a, b, max_val)
    with _lock:
        metrics = _open(as_list(device), memory, net, as_paths(lpips_weights))
        results = _per_image([(metrics.map if return_map else metrics.score)("lpips", *it) for it in pairs], shape)
    return results[..., 0] if return_map else results


def depth_to_normals(depth: ArrayLike, *, device: Device = "auto", memory: Memory = None) -> Array:
    """Treats a depth map (H, W) as a height field and returns its unit normals (H, W, 3), as mip-NeRF does."""
    plane = _plane(depth, "depth")
    with _lock:
        return _open(as_list(device), memory).depth_to_normals(plane)


def visualize_suite(
    depth: ArrayLike, acc: ArrayLike | None = None, *, device: Device = "auto", memory: Memory = None
) -> dict[str, Array]:
    """mip-NeRF's pictures ``depth``, ``depth_mod`` and ``depth_normals``, each (H, W, 3) from 0 to 1.

    They fade to white as the opacity `acc` falls to 0. A pixel whose depth is negative or NaN is white.
    """
    plane = _plane(depth, "depth")
    opacity = np.ones_like(plane) if acc is None else _plane(acc, "acc")
    with _lock:
        pictures = _open(as_list(device), memory).visualize_suite(plane, opacity)
    return dict(zip(("depth", "depth_mod", "depth_normals"), pictures))
