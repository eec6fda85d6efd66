"""Runs the lines of docs/out-of-memory.md as they stand there, on each framework's real arrays."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import raybatch

PROJECT = Path(__file__).parents[2]
TINY = PROJECT / "tests/tiny"
PAGE = (PROJECT / "docs/out-of-memory.md").read_text(encoding="utf-8")


def validate(section, first, trained, **names):
    """Runs the section's lines before the loop with the variables `first`, and those in it with `trained`, or with what it returns."""
    code = PAGE.split(f"\n## {section}\n")[1].split("```python\n")[1].split("```")[0]
    before, inside = code.split("# In the loop")
    variables = {"raybatch": raybatch, **names, **first}
    exec(before, variables)  # noqa: S102
    variables.update(trained() if callable(trained) else trained)
    exec("#" + inside.replace("views=range(4)", "views=[0]").replace('split="val", ', ""), variables)  # noqa: S102
    return variables["report"]["mean"]["psnr"]


def of_checkpoint(*flags):
    words = [Path(sys.executable).with_name("raybatch"), "eval", *flags, "--views", "0..1", "--no-html", "--json"]
    return pytest.approx(
        json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["mean"]["psnr"], abs=1e-6
    )


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replicated_states(file):
    """Gives a checkpoint as a train state on every device, with its parameters halved, and then as it is."""
    import flax
    import jax
    import optax
    from flax.training import checkpoints
    from flax.training.train_state import TrainState

    saved = checkpoints.restore_checkpoint(file, None)
    params = saved["optimizer"]["target"] if "optimizer" in saved else saved["params"]
    for scale in (0.5, 1):
        scaled = jax.tree.map(lambda it, scale=scale: scale * it, params)
        state = TrainState.create(apply_fn=None, params=scaled, tx=optax.adam(1e-3))
        yield {"state": flax.jax_utils.replicate(state.replace(step=saved.get("step", 0))), "flax": flax}


def test_jax_mip_nerf():
    run, data = TINY / "models/mip-flax-relu", TINY / "spheres"
    flags = SimpleNamespace(train_dir=run, data_dir=data)
    assert validate("mip-NeRF", *replicated_states(run / "checkpoint_1500"), FLAGS=flags) == of_checkpoint(
        "--model", run, "--data", data
    )


@pytest.mark.parametrize("name", ["m360-blender", "zipnerf-blender-aglo"])
def test_jax_multinerf(name):
    run, data = TINY / "multinerf/models" / name, TINY / "spheres"
    config = SimpleNamespace(checkpoint_dir=run, data_dir=data)
    psnr = validate("mip-NeRF 360 and Zip-NeRF", *replicated_states(next(run.glob("checkpoint_*"))), config=config)
    assert psnr == of_checkpoint("--model", run, "--data", data, "--protocol", "multinerf")


def module_of(library, arrays, leaf):
    """Builds a tree of the library's modules that has these parameters."""
    root = library.nn.Module()
    for name, array in arrays.items():
        *path, last = name.split(".")
        node = root
        for key in path:
            if not hasattr(node, key):
                setattr(node, key, library.nn.Module())
            node = getattr(node, key)
        setattr(node, last, leaf(array))
    return root


def torch_module(arrays, scale):
    import torch

    def leaf(array):
        return torch.nn.Parameter(
            scale * array if array.is_floating_point() and array.ndim == 2 else array, array.is_floating_point()
        )

    return module_of(torch, arrays, leaf)


def test_torch_nerf_pytorch():
    import torch

    run, data = TINY / "models/nerf-pytorch", TINY / "spheres"
    saved = torch.load(run / "001500.tar")
    networks = {name: torch_module(saved[f"{name}_state_dict"], 0.5) for name in ("network_fn", "network_fine")}
    names = {
        "os": os,
        "basedir": run.parent,
        "expname": run.name,
        "args": SimpleNamespace(datadir=data, half_res=False),
    }

    def train():
        for name, network in networks.items():
            network.load_state_dict(saved[f"{name}_state_dict"])
        return {}

    psnr = validate("nerf-pytorch", {"render_kwargs_train": networks}, train, **names)
    assert psnr == of_checkpoint("--model", run, "--data", data)


def test_torch_nerfstudio():
    import torch

    run, data = TINY / "nerfstudio/run", TINY / "nerfstudio/tiny-room"
    saved = torch.load(next(run.glob("nerfstudio_models/*.ckpt")), weights_only=False)["pipeline"]
    trainer = SimpleNamespace(pipeline=torch_module(saved, 0.5), base_dir=run)
    trainer.pipeline.datamanager.dataparser = SimpleNamespace(config=SimpleNamespace(data=data))

    def train():
        trainer.pipeline.load_state_dict(saved)
        return {}

    psnr = validate("nerfstudio", {"self": trainer}, train)
    assert psnr == of_checkpoint("--model", run, "--data", data, "--protocol", "nerfstudio")


@pytest.mark.parametrize("name", ["jnerf-linear", "jnerf-fused"])
def test_jittor_jnerf(name, real_data):
    import jittor

    run, data = shutil.copytree(real_data / "golden/ngp/models" / name, "run"), TINY / "ngp/blobs"
    saved = jittor.load(f"{run}/params.pkl")
    config = SimpleNamespace(dataset=SimpleNamespace(train=SimpleNamespace(root_dir=data)))
    runner = SimpleNamespace(save_path=run, cfg=config)
    runner.model, runner.sampler = (
        module_of(jittor, saved[part], lambda it: jittor.array(it, dtype=str(it.dtype)))
        for part in ("model", "sampler")
    )
    psnr = validate("JNeRF", {"self": runner}, {})
    assert psnr == of_checkpoint("--model", run, "--data", data, "--protocol", "jnerf")


@pytest.fixture
def real_data():
    return Path(os.environ.get("RAYBATCH_TEST_DATA") or pytest.skip("needs RAYBATCH_TEST_DATA"))
