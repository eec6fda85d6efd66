"""Cameras: the caller's own, and a dataset's."""

from __future__ import annotations

import dataclasses
import functools
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Path, count, to_numpy

_REQUIRED = ("world_from_camera", "width", "height", "fx")
_OPTIONAL = ("fy", "cx", "cy", "name")


class _Origin:
    """The dataset view that a camera came from. It is pickled as the arguments that find that view again."""

    def __init__(self, path: str, split: str, downscale: int, index: int) -> None:
        self.arguments = (path, split, downscale, index)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Origin, self.arguments

    @functools.cached_property
    def native(self) -> _native.Camera:
        path, split, downscale, index = self.arguments
        return open_dataset(path, split, downscale, [index]).cameras()[0]


@dataclasses.dataclass(frozen=True, eq=False)
class Camera:
    """A camera in NeRF's convention: x right, y up, looking along -z.

    `world_from_camera` is 3 x 4 or 4 x 4. The rest is in pixels: `fy` defaults to `fx`, and `cx`, `cy` to the middle.
    A camera from `cameras` keeps its dataset's distortion, near and far, and NDC transform, even after
    `dataclasses.replace`. Any other camera's pose is in the coordinates of the dataset that the renderer last used.
    """

    world_from_camera: ArrayLike
    width: int
    height: int
    fx: float
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    name: str = "camera"
    _origin: _Origin | None = dataclasses.field(default=None, repr=False)


def cameras(
    dataset: Path, *, split: str = "test", downscale: int = 1, views: Iterable[int] | None = None
) -> list[Camera]:
    """The cameras of a dataset's folder or camera file. `views` are indices within the split."""
    found, indices = [], None if views is None else list(dict.fromkeys(map(operator.index, views)))
    for position, native in enumerate(open_dataset(dataset, split, downscale, indices).cameras()):
        origin = _Origin(os.path.abspath(dataset), split, downscale, indices[position] if indices else position)
        origin.native = native
        name, (width, height), (fx, fy), (cx, cy), pose = native.fields()
        found.append(Camera(np.array(pose), width, height, fx, fy, cx, cy, name, origin))
    return found


def open_dataset(path: Path, split: str, downscale: int | None, views: Iterable[int] | None) -> _native.Dataset:
    indices = None if views is None else [count(view, "a view's index", 0) for view in views]
    factor = None if downscale is None else count(downscale, "downscale", 1)
    return _native.Dataset(path, split, factor, indices)


def as_camera(camera: Camera | Mapping[str, Any]) -> Camera:
    """Other keys in a mapping are ignored, so a view from the JSON of ``raybatch inspect`` can be passed as it is."""
    if isinstance(camera, Camera):
        return camera
    if not isinstance(camera, Mapping):
        raise TypeError(f"the camera is a {type(camera).__name__}; give a raybatch.Camera, or a dict of its fields")
    missing = [key for key in _REQUIRED if camera.get(key) is None]
    if missing:
        raise ValueError(f"the camera lacks {', '.join(missing)}; give {', '.join(_REQUIRED)}")
    return Camera(**{key: camera[key] for key in _REQUIRED + _OPTIONAL if key in camera})


def native_fields(camera: Camera) -> _native._CameraFields:
    pose = to_numpy(camera.world_from_camera, "world_from_camera")
    if pose.shape not in ((3, 4), (4, 4)):
        raise ValueError(f"world_from_camera has the shape {pose.shape}; give (3, 4) or (4, 4)")
    width, height = count(camera.width, "width", 1), count(camera.height, "height", 1)
    focal = (camera.fx, camera.fx if camera.fy is None else camera.fy)
    centre = (width / 2 if camera.cx is None else camera.cx, height / 2 if camera.cy is None else camera.cy)
    return camera.name, (width, height), focal, centre, [*pose.astype(float).tolist(), [0, 0, 0, 1]][:4]
