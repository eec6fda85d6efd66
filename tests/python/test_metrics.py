"""The functions that replace mip-NeRF's are compared with scikit-image, scipy and mip-NeRF's own pictures."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import TINY, Tensor
from PIL import Image
from scipy.signal import convolve2d
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import raybatch


def pair(*shape):
    random = np.random.default_rng(0)
    a = random.random(shape, np.float32)
    return a, np.clip(a + random.normal(0, 0.1, shape), 0, 1).astype(np.float32)


def gaussian_ssim(a, b):
    axis = -1 if a.ndim == 3 else None
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "full": True}
    mean, whole = structural_similarity(a.astype(float), b.astype(float), data_range=1, channel_axis=axis, **options)
    return mean, whole[5:-5, 5:-5]


@pytest.mark.parametrize("shape", [(800, 800, 3), (11, 11, 3), (37, 23), (20, 31, 1), (20, 31, 4)])
def test_scores_are_those_of_scikit_image(shape, device):
    a, b = pair(*shape)
    mean, whole = gaussian_ssim(a, b)
    got = raybatch.ssim(a, b, device=device)
    assert type(got) is float and got == pytest.approx(mean, abs=2e-6)
    np.testing.assert_allclose(raybatch.ssim(a, b, True, device=device), whole, atol=1e-5)
    assert raybatch.psnr(a, b) == pytest.approx(peak_signal_noise_ratio(a, b, data_range=1), abs=1e-5)


def test_scores_of_bytes_are_mip_nerfs():
    cases = json.loads((TINY / "metrics/expected.json").read_text())
    assert len(cases) == 6
    for case in cases:
        a, b = (Image.open(TINY / "metrics" / case[key]).convert("RGB") for key in "ab")
        assert raybatch.psnr(a, b) == pytest.approx(case["psnr"], abs=2e-5)
        assert raybatch.ssim(a, b) == pytest.approx(case["ssim"], abs=2e-6)


def test_neither_budget_nor_thread_changes_a_bit(device):
    a, b = pair(150, 90, 3)
    with ThreadPoolExecutor(4) as pool:
        maps = list(pool.map(lambda size: raybatch.ssim(a, b, True, device=device, memory=size), ["64MiB", 50_000] * 2))
    assert all(np.array_equal(other, maps[0]) for other in maps)


def test_anything_that_converts_to_an_array_is_taken():
    a, b = pair(16, 14, 3)
    want = raybatch.ssim(a, b)
    strided = np.repeat(a, 2, axis=1)[:, ::2]
    frozen = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(a.shape)
    for form in (a.tolist(), a.astype(float), a.astype(">f4"), np.asfortranarray(a), strided, frozen, Tensor(a)):
        assert raybatch.ssim(form, b) == want
    assert raybatch.psnr(*(np.tile(it.reshape(-1, 3), (4096, 1)) for it in (a, b))) == raybatch.psnr(a, b)
    assert raybatch.ssim(a * 4, b * 4, max_val=4) == want
    assert raybatch.ssim(a, a) == pytest.approx(1) and raybatch.psnr(a, a) == np.inf


def test_a_batch_gives_a_score_for_each_image():
    a, b = pair(2, 3, 14, 12, 3)
    assert raybatch.ssim(a, b).shape == (2, 3) and raybatch.ssim(a, b)[1, 2] == raybatch.ssim(a[1, 2], b[1, 2])
    assert raybatch.psnr(a, b)[0, 1] == raybatch.psnr(a[0, 1], b[0, 1])
    assert raybatch.ssim(a, b, return_map=True).shape == (2, 3, 4, 2, 3)


def test_normals_are_the_convolutions(device):
    depth = 5 * pair(33, 21)[0]
    blur, edge = np.array([1, 2, 1]) / 4, np.array([-1, 0, 1]) / 2
    dx, dy = (convolve2d(depth, np.outer(*axes), mode="same") for axes in ((blur, edge), (edge, blur)))
    want = np.stack([dx, dy, np.ones_like(dx)], -1)
    got = raybatch.depth_to_normals(depth, device=device, memory="64KiB")
    np.testing.assert_allclose(got, want / np.linalg.norm(want, axis=-1, keepdims=True), atol=1e-5)


def test_the_suite_gives_mip_nerfs_pictures(device):
    case = TINY / "cases/mip-flax"
    suite = raybatch.visualize_suite(np.load(case / "depth.npy"), np.load(case / "opacity.npy"), device=device)
    assert list(suite) == ["depth", "depth_mod", "depth_normals"]
    for name, picture in suite.items():
        error = np.abs(np.floor(255 * picture) - np.asarray(Image.open(case / f"{name}.png").convert("RGB")))
        assert np.sum(error.max(-1) > 2) <= 1, name


def test_depth_may_be_nan_where_nothing_was_seen(caplog):
    depth, acc = 2 + pair(12, 12)[0], np.ones((12, 12))
    depth[3, 4], acc[3, 4] = np.nan, 0
    for picture in raybatch.visualize_suite(depth, acc).values():
        assert np.isfinite(picture).all() and (picture[3, 4] == 1).all()
    assert caplog.text == ""
    assert (raybatch.visualize_suite(depth)["depth"][3, 4] == 1).all() and "pixel (4, 3) is NaN" in caplog.text


def test_bad_input_raises_an_ordinary_exception_that_says_why():
    a, b = pair(16, 14, 3)
    holed = b.copy()
    holed[2, 5, 1] = np.inf
    for call, kind, words in [
        (lambda: raybatch.ssim(a, holed), ValueError, r"second image: pixel \(5, 2\) is inf in channel 1"),
        (lambda: raybatch.psnr(holed, a), ValueError, r"first image: pixel \(5, 2\)"),
        (lambda: raybatch.ssim(a, b[1:]), ValueError, "one shape"),
        (lambda: raybatch.ssim(a.T, b.T), ValueError, "channels last"),
        (lambda: raybatch.psnr([], []), ValueError, "shape"),
        (lambda: raybatch.psnr("a.png", b), TypeError, "real numbers"),
        (lambda: raybatch.psnr(a * 1j, b), TypeError, "real numbers"),
        (lambda: raybatch.psnr(a, b, max_val=0), ValueError, "max_val"),
        (lambda: raybatch.depth_to_normals(a), ValueError, r"give \(H, W\)"),
        (lambda: raybatch.visualize_suite(a[..., 0], a[1:, :, 0]), ValueError, "one shape"),
        (lambda: raybatch.ssim(a, b, 1.0), TypeError, "max_val by its name"),
        (lambda: raybatch.psnr((255 * a).astype(int), b), ValueError, "give max_val"),
        (lambda: raybatch.ssim(a, b, memory=100), MemoryError, "the least that would do"),
        (lambda: raybatch.ssim(a, b, memory="lots"), ValueError, "not a size"),
        (lambda: raybatch.ssim(a, b, device=99), RuntimeError, "no adapter"),
    ]:
        with pytest.raises(kind, match=words):
            call()
