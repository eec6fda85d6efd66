"""The package must release the GIL, stop at Ctrl-C, refuse to run after a fork, and install its command."""

import signal
import subprocess
import sys

from conftest import DEMO, TINY, command

import raybatch

# The large render would take hours, so the script ends only if it is interrupted. The timer needs the GIL.
INTERRUPTED = f"""
import os, signal, sys, threading, numpy, raybatch
renderer = raybatch.Renderer({str(TINY / "models/mip-flax")!r}, sys.argv[1], exact=True, samples=4096)
camera = lambda side: raybatch.Camera(numpy.eye(4), side, side, side)
before = renderer.render(camera(2))["rgb"]
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    renderer.render(camera(4000))
except KeyboardInterrupt:
    print(numpy.array_equal(renderer.render(camera(2))["rgb"], before))
signal.signal(signal.SIGTERM, lambda *_: (renderer.close(), sys.exit()))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGTERM)).start()
renderer.render(camera(4000))
"""

FORKED = """
import os, numpy, raybatch
image = numpy.zeros((12, 12))
raybatch.ssim(image, image, device="cpu")
if os.fork() == 0:
    try:
        raybatch.ssim(image, image, device="cpu")
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


def heed_ctrl_c():
    """Restores SIGINT, which a shell's background job ignores."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def python(*arguments):
    line = [sys.executable, *arguments]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, check=True, preexec_fn=heed_ctrl_c)


def test_ctrl_c_from_another_thread_ends_a_render_and_spares_the_renderer(device):
    done = python("-c", INTERRUPTED, str(device))
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_forked_child_is_refused_and_does_not_hang():
    assert "spawn" in python("-c", FORKED).stdout


def test_the_module_is_the_command():
    assert python("-m", "raybatch", "--version").stdout == f"raybatch {raybatch.__version__}\n"


def test_the_command_exits_with_130_at_ctrl_c():
    line = command(f"render --model {DEMO} --path orbit --frames 100000 --size 32x32")
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as child:  # noqa: PLW1509
        next(message for message in child.stderr if message.startswith("[1/"))
        child.send_signal(signal.SIGINT)
        assert "--resume" in child.stderr.read() and child.wait() == 130
