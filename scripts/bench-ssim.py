"""Times raybatch.ssim against scikit-image's Gaussian SSIM on two 800 x 800 images, calling them alternately."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from skimage.metrics import structural_similarity

import raybatch

N_TURNS = 30
THEIRS = partial(
    structural_similarity, channel_axis=-1, data_range=1, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
)


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main() -> None:
    random = np.random.default_rng(0)
    truth = random.random((800, 800, 3))
    noisy = np.clip(truth + random.normal(0, 0.1, truth.shape), 0, 1)
    for dtype in (np.float32, np.float64):
        images = truth.astype(dtype), noisy.astype(dtype)
        calls = partial(raybatch.ssim, *images, device="cpu"), partial(THEIRS, *images)
        difference = abs(calls[0]() - calls[1]())
        ours, theirs = map(statistics.median, zip(*([seconds(call) for call in calls] for _ in range(N_TURNS))))
        print(
            f"{dtype.__name__}: {1e3 * ours:.1f} ms against {1e3 * theirs:.1f} ms, {theirs / ours:.1f} times as fast; "
            f"they differ by {difference:.1e}"
        )


if __name__ == "__main__":
    main()
