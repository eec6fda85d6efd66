from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, TypeAlias

__all__ = ["Camera", "Dataset", "Metrics", "Renderer", "__version__", "psnr", "run_command"]

_Array: TypeAlias = NDArray[np.float32]
_Placement: TypeAlias = tuple[Sequence[int], Sequence[float], Sequence[float], Sequence[Sequence[float]]]

__version__: str

def run_command(arguments: Sequence[str]) -> int: ...
def psnr(a: _Array, b: _Array) -> float: ...

@final
class Metrics:
    def __new__(cls, device: str, memory: str | None) -> Self: ...
    def ssim(self, a: _Array, b: _Array) -> float: ...
    def ssim_map(self, a: _Array, b: _Array) -> _Array: ...
    def depth_to_normals(self, depth: _Array) -> _Array: ...
    def visualize_suite(self, depth: _Array, acc: _Array) -> list[_Array]: ...

@final
class Camera:
    def name(self) -> str: ...
    def placement(self) -> _Placement: ...

@final
class Dataset:
    def __new__(cls, path: str, split: str, downscale: int | None, views: Sequence[int] | None) -> Self: ...
    def cameras(self) -> list[Camera]: ...

@final
class Renderer:
    def __new__(
        cls,
        model: str | Sequence[tuple[str, _Array]],
        settings: str,
        device: str,
        memory: str | None,
        how: tuple[bool, str, str],
    ) -> Self: ...
    def render(self, name: str, placement: _Placement, origin: Camera | None) -> list[_Array]: ...
    def evaluate(self, dataset: Dataset, masked: bool, out: str | None) -> str: ...
