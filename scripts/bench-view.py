"""Times `raybatch view` in Chromium: how soon a move shows a new picture, and the pictures a second during an orbit.

    bench-view.py RAYBATCH MODEL [FLAG...]

It needs playwright and chromium. The browser runs on the same cores as the server.
"""

import shutil
import statistics
import subprocess
import sys
import time

from playwright.sync_api import sync_playwright

# The camera is moved while the picture before it is being refined. Each time runs until the new picture is on the canvas.
TIME_MOVES = """async () => {
  const times = [];
  for (let move = 0; move < 20; move++) {
    await new Promise((resolve) => setTimeout(resolve, 500 + 37 * move));
    const started = performance.now();
    state.camera.turnAbout(0.3, 0, state.camera.pivot);
    update();
    while (pictures.shown !== pictures.wanted) await new Promise((resolve) => setTimeout(resolve, 2));
    times.push(performance.now() - started);
  }
  return times;
}"""
RECORD_PICTURES = """() => {
  const show = pictures.onAnswer;
  window.sizes = [];
  pictures.onAnswer = (...answer) => (sizes.push([picture.width, picture.height]), show(...answer));
}"""
ORBIT_SECONDS = 8


def main(raybatch: str, *arguments: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, started = browser.new_page(viewport={"width": 1280, "height": 800}), time.perf_counter()
        server = subprocess.Popen(
            [raybatch, "view", *arguments, "--port", "0", "--no-open"], stdout=subprocess.PIPE, text=True
        )
        try:
            page.goto(server.stdout.readline().strip() + "#size=800x600")
            page.wait_for_function("() => pictures.shown", timeout=0, polling=20)
            print(f"first picture: {time.perf_counter() - started:.1f} s after the start")
            times = page.evaluate(TIME_MOVES)
            print(f"a move's first picture: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
            page.evaluate(RECORD_PICTURES)
            page.keyboard.press("ArrowLeft", delay=1000 * ORBIT_SECONDS)
            sizes = sorted(page.evaluate("sizes"))
            print(
                f"orbit: {len(sizes) / ORBIT_SECONDS:.1f} pictures a second, median size {sizes[len(sizes) // 2]}, least {sizes[0]}"
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
