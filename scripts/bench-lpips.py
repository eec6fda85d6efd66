"""Times VGG's LPIPS in raybatch and in the lpips package, in turn, on two images.

    bench-lpips.py RAYBATCH WEIGHTS.safetensors A.png B.png

raybatch's time is the whole command's, with reading the weights and SSIM. PyTorch's is that of the call alone.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module

import numpy as np
from PIL import Image

N_TURNS = 3


def timed(call: Callable[[], float]) -> tuple[float, float, float]:
    """Returns the score, the wall time, and the CPU time of this process and its children."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    return call(), time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def main() -> None:
    program, weights, *paths = sys.argv[1:]
    torch, lpips, safetensors = map(import_module, ["torch", "lpips", "safetensors.torch"])
    model, backbone = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False), safetensors.load_file(weights)
    model.net.load_state_dict({key: backbone["features." + key.partition(".")[2]] for key in model.net.state_dict()})
    images = [np.asarray(Image.open(path).convert("RGBA"), np.float32).transpose(2, 0, 1) / 255 for path in paths]
    on_white = [torch.tensor(np.ascontiguousarray(it[None, :3] * it[3] + 1 - it[3])) for it in images]

    def ours() -> float:
        flags = ["--lpips", "vgg", "--lpips-weights", weights, "--memory", "96MiB", "--device", "cpu", "--json"]
        output = subprocess.run([program, "compare", *paths, *flags], capture_output=True, check=True).stdout
        return float(json.loads(output)["mean"]["lpips_vgg"])

    def theirs() -> float:
        with torch.no_grad():
            return float(model(*on_white, normalize=True))

    turns = [[timed(ours), timed(theirs)] for _ in range(N_TURNS)]
    for name, results in zip(["raybatch", f"PyTorch {torch.__version__}"], zip(*turns)):
        score, wall, cpu = map(statistics.median, zip(*results))
        print(f"{name}: {score:.7f} in {wall:.2f} s, with {cpu:.2f} s of CPU time")


if __name__ == "__main__":
    main()
