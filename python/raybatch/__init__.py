"""Renders and scores NeRF, mip-NeRF and hash-grid scenes on a GPU or CPU, within a memory budget.

Every function takes anything that converts to a numpy array, releases the GIL and responds to Ctrl-C.
Warnings go to the logger ``raybatch``.
"""

from ._camera import Camera, cameras
from ._metrics import depth_to_normals, lpips, psnr, ssim, visualize_suite
from ._native import __version__
from ._renderer import Renderer

__all__ = [
    "Camera",
    "Renderer",
    "__version__",
    "cameras",
    "depth_to_normals",
    "lpips",
    "psnr",
    "ssim",
    "visualize_suite",
]
