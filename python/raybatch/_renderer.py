"""The renderer, which holds one model on one or more devices."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._arguments import Array, Device, Memory, Path, Paths, as_list, as_paths, to_numpy, to_vectors
from ._camera import Camera, as_camera, native_fields, open_dataset
from ._parameters import flatten

_COLOURS = {"white": (1, 1, 1), "black": (0, 0, 0)}
_OUTPUTS = ("rgb", "opacity", "depth", "distance", "normals", "median_depth", "density_normals")


class Renderer:
    """Renders and scores one model, inside a memory budget.

    It allocates device memory at the first view, and frees it at `close` or at the end of a ``with`` block.

    Args:
        model: the path of a checkpoint or of its folder; or parameters, which are copied: a Flax tree, a PyTorch
            module or state dict, a Keras model or its list of weights, or a (coarse, fine) pair of those.
        device: "auto", "gpu", "software", "cpu", or an adapter's index or name. Given a list or "all", `evaluate`
            divides its views among the devices.
        memory: the limit for each device: bytes, "64MiB", or a share of the free memory. The default is "50%".
        config: with parameters, the folder of their run, or a settings file in it. mip-NeRF 360 and Zip-NeRF need their
            ``config.gin``, and their whole train state, because their sampling depends on its step.
        exact: whether to evaluate every sample that the model's original code would. By default a ray ends once it is
            opaque.
        fast: for previews: whether to skip the space that probes find empty, and merge samples. It can lose floaters.
        precision: the network's narrowest precision: "auto" (the default), "f32", "f16", "i16" or "i8". It changes
            pixels only together with `fast` or `exact`.
        protocol: whose conventions the scores follow: "mipnerf" (the default), "nerfbaselines", "nerfstudio",
            "instant-ngp", "instant-ngp-srgb", "3dgs", "multinerf", "jnerf" or "skimage".
        lpips: the networks by which `evaluate` adds LPIPS: "alex", "vgg", a list of both, or "none". By default the
            protocols "nerfstudio" and "3dgs" have their programs' network, if its weights are found.
        lpips_weights: as for `lpips`. A nerfstudio checkpoint's own AlexNet comes before the caches.
        settings: overrides of the model's settings, such as ``samples``, ``near`` and ``background``.

    Raises:
        ValueError: for a model, camera, dataset or argument that cannot be used.
        OSError: for a file that cannot be read or written.
        MemoryError: for a budget that is too small.
        RuntimeError: for a device that is missing or has failed.
    """

    def __init__(
        self,
        model: Any,
        device: Device = "auto",
        memory: Memory = None,
        *,
        config: Path | None = None,
        exact: bool = False,
        fast: bool = False,
        precision: str | None = None,
        protocol: str | None = None,
        lpips: str | Iterable[str] | None = None,
        lpips_weights: Paths = (),
        **settings: Any,
    ) -> None:
        if isinstance(settings.get("background"), str):
            settings["background"] = _COLOURS.get(settings["background"], settings["background"])
        stated = json.dumps(settings, allow_nan=False, default=lambda value: to_numpy(value, "a setting").tolist())
        source = _source(model)
        if config is not None and isinstance(source, str):
            raise ValueError("config goes with parameters; a checkpoint's settings are read from its own folder")
        options: dict[str, object] = {"device": as_list(device), "memory": memory, "protocol": protocol}
        options.update(exact=exact, fast=fast, precision=precision, lpips_weights=as_paths(lpips_weights))
        options["lpips"] = None if lpips is None else as_list(lpips) or "none"
        # A signal handler runs inside a call, and may close the renderer.
        self._lock = threading.RLock()
        self._native: _native.Renderer | None = _native.Renderer(source, config, stated, options)
        self._config, self._stated = config, stated

    def load(self, model: Any) -> None:
        """Replaces the model, and keeps the device, the `config` and the settings.

        `model` is what the constructor takes. Parameters of the same shape compile no kernel again. After an error, the
        renderer still has its earlier model.
        """
        source = _source(model)
        with self._lock:
            self._open().load(source, self._config, self._stated)

    def render(self, camera: Camera | Mapping[str, Any], *, density_normals: bool = False) -> dict[str, Array]:
        """Returns one view's arrays by name.

        ``rgb`` and ``normals`` are (H, W, 3). ``opacity``, ``depth``, ``distance`` and ``median_depth`` are (H, W).
        ``density_normals``, (H, W, 3), is given only on request, because it at least doubles the time.
        """
        camera = as_camera(camera)
        origin = camera._origin.native if camera._origin else None
        with self._lock:
            images = self._open().render(native_fields(camera), origin, bool(density_normals))
        return {name: image[..., 0] if image.shape[2] == 1 else image for name, image in zip(_OUTPUTS, images)}

    def query(self, points: Any, directions: Any = None) -> dict[str, Array]:
        """Evaluates the field at `points`, (N, 3), in the coordinates of the dataset that was used last.

        It returns ``density``, (N,), per unit of length in that dataset, and its ``gradient``, (N, 3). Both are 0
        outside the model's box and in its empty occupancy cells. With `directions`, (N, 3) and of any length, it also
        returns the ``rgb`` that is seen along them, (N, 3).
        """
        arrays = to_vectors(points, "points"), None if directions is None else to_vectors(directions, "directions")
        with self._lock:
            density, *vectors = self._open().query(*arrays)
        return {"density": density} | {name: flat.reshape(-1, 3) for name, flat in zip(("gradient", "rgb"), vectors)}

    def evaluate(
        self,
        dataset: Path,
        *,
        split: str = "test",
        downscale: int | None = None,
        views: Iterable[int] | None = None,
        out: Path | None = None,
        masked: bool = False,
    ) -> dict[str, Any]:
        """Scores a dataset's views, and returns what ``report.json`` holds, such as ``report["mean"]["psnr"]``.

        `views` are indices within the split. Nothing is written, unless `out` names a folder for the pictures,
        the reports and ``report.html``. A nerfstudio run has the splits that it was trained with, and by default
        its downscale too. For any other model the default is 1. With `masked`, only the pixels inside the dataset's
        masks are scored.
        """
        chosen = open_dataset(dataset, split, downscale, views)
        with self._lock:
            text = self._open().evaluate(chosen, bool(masked), out)
        report: dict[str, Any] = json.loads(text, object_hook=_with_infinity)
        return report

    def close(self) -> None:
        """Frees the device memory."""
        with self._lock:
            self._native = None

    def __enter__(self) -> Renderer:  # noqa: PYI034 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> _native.Renderer:
        if self._native is None:
            raise ValueError("the renderer is closed; make another")
        return self._native


def _source(model: Any) -> str | list[tuple[str, Array]]:
    return os.fspath(model) if isinstance(model, (str, os.PathLike)) else flatten(model)


def _with_infinity(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so the report holds the string "inf"."""
    return fields | {key: float(fields[key]) for key in fields if key == "psnr" or key.endswith("agreement_db")}
