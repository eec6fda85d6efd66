"""LPIPS from Python is compared with the values of the `lpips` package."""

import numpy as np
import pytest
from conftest import TINY
from PIL import Image

import raybatch

VGG = [TINY / "lpips/narrow-vgg.pth", TINY / "lpips/narrow-vgg-linear.pth"]
RUN = TINY / "nerfstudio/run"


def pair(name):
    return [np.asarray(Image.open(TINY / f"lpips/{name}_{side}.png").convert("RGB")) for side in "ab"]


def test_scores_and_maps_of_images_and_batches(device):
    a, b = pair("uneven")
    how = {"lpips_weights": VGG, "device": device, "memory": "8MiB"}
    score = raybatch.lpips(a, b, "vgg", **how)
    assert type(score) is float and score == pytest.approx(0.8873188, abs=1e-5)
    assert raybatch.lpips([a, a], [b, a], "vgg", **how).tolist() == [score, 0]
    distances = raybatch.lpips(a, b, "vgg", return_map=True, **how)
    assert distances.shape == a.shape[:2] and distances.mean() == pytest.approx(score, abs=1e-6)
    grey = [image[..., :1] for image in (a, b)]
    assert raybatch.lpips(*grey, "vgg", **how) == raybatch.lpips(*np.repeat(grey, 3, -1), "vgg", **how)


def test_refusals_name_the_remedy():
    a, b = pair("least_vgg")
    with pytest.raises(ValueError, match=r"curl .*alexnet.* or give `lpips_weights`"):
        raybatch.lpips(a, b, device="cpu")
    with pytest.raises(ValueError, match="needs 31 pixels"):
        raybatch.lpips(a, b, lpips_weights=next(RUN.glob("*/*.ckpt")), device="cpu")
    with pytest.raises(ValueError, match="channels last"):
        raybatch.lpips(a.T, b.T, "vgg", lpips_weights=VGG, device="cpu")


def test_a_renderer_scores_by_the_networks_that_it_is_given():
    with raybatch.Renderer(
        RUN, "cpu", exact=True, protocol="nerfstudio", lpips=["alex", "vgg"], lpips_weights=VGG
    ) as it:
        mean = it.evaluate(TINY / "nerfstudio/tiny-room", views=[0])["mean"]
    assert mean["lpips_alex"] == pytest.approx(0.225721, abs=1e-4) and mean["lpips_vgg"] > 0
