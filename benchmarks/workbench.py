"""How long the workbench takes in Chromium, from a click until the page shows the answer.

It times each step on the example, then a one-hour walk on a plan of 924 polygons.

Run: HYTRA_DATA=DIR python benchmarks/workbench.py VENUE, with the venue of `hytra demo`.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright
from runs import serving

from indoor_core import Track, write_recording, write_tracks
from indoor_core.simulators.gait import simulate_walk

FORMS = {"truth": "truth", "simulate": "simulate", "odometry": "fuse", "fuse": "fuse"}
FORMS |= {"compare": "compare", "export": "export", "figure": "export"}
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
WATCH_FRAMES = """() => {
  window.gaps = [];
  let last = performance.now();
  (function tick() {
    gaps.push(-last + (last = performance.now()));
    requestAnimationFrame(tick);
  })();
}"""


def timed(page: Page, act: Callable[[], object]) -> float:
    """Seconds until the page is idle again, and has been painted."""
    start_s = time.perf_counter()
    act()
    page.wait_for_function("document.body.ariaBusy === 'true'")
    page.wait_for_function("document.body.ariaBusy === 'false'")
    page.evaluate(NEXT_FRAME)
    assert not page.locator(".bad, .error:not(:empty)").all_inner_texts()
    return time.perf_counter() - start_s


def start_project(page: Page, url: str) -> None:
    """Opens an empty project."""
    page.request.post(f"{url}workbench/projects", data={})
    page.goto(url)
    page.wait_for_selector("body[aria-busy=false]")


def time_steps(page: Page, forms: dict[str, str]) -> dict[str, float]:
    """Runs each form as the page fills it in."""
    times_s = {}
    for form, step in forms.items():
        page.locator(f"#step-{step}").evaluate("step => step.open = true")
        times_s[form] = timed(page, page.locator(f"#form-{form} > button:not(.small)").click)
    return times_s


def time_upload(page: Page, kind: str, *paths: Path) -> float:
    """Gives files to one field."""
    with page.expect_file_chooser() as chooser:
        page.click(f"#upload-{kind} .drop")
    return timed(page, lambda: chooser.value.set_files(paths))


def write_long_walk(folder: Path) -> None:
    """An hour at 1.2 m/s between random points of the plan, with 50 Hz sensors and truth."""
    xy_m = np.random.default_rng(0).uniform(70, 160, (200, 2))
    time_s = np.r_[0, np.hypot(*np.diff(xy_m, axis=0).T).cumsum() / 1.2]
    path = Track(time_s, xy_m).at(np.r_[time_s[time_s < 3595], 3600])
    recording = simulate_walk(path)
    write_recording(recording, folder / "hour.csv")
    write_tracks(path, folder / "marks.csv")


def show(title: str, times_s: dict[str, float]) -> None:
    """Prints one row."""
    print(f"{title}:", ", ".join(f"{name} {value:.1f} s" for name, value in times_s.items()))


def measure(page: Page, url: str, folder: Path) -> None:
    """Prints all the figures."""
    rounds = []
    for _ in range(4):
        start_project(page, url)
        example_s = timed(page, page.get_by_text("Load the example").click)
        rounds.append({"example": example_s} | time_steps(page, FORMS | {"track": "fuse"}))
    show("Example, first round", rounds[0])
    show(
        "Example, median of 3 more",
        {k: statistics.median(r[k] for r in rounds[1:]) for k in rounds[0]},
    )

    start_project(page, url)
    mall = Path(os.environ["HYTRA_DATA"], "ilc_site2", "train", "B1")
    uploads = {"plan": [mall / "geojson_map.json", mall / "floor_info.json"]}
    uploads |= {"recording": [folder / "hour.csv"], "waypoints": [folder / "marks.csv"]}
    uploads |= {"track": [folder / "hour.truth.csv"]}
    show("Uploads", {kind: time_upload(page, kind, *paths) for kind, paths in uploads.items()})
    show("One hour", time_steps(page, FORMS))
    toggle_s = [timed(page, page.get_by_label("Show Odometry").click) for _ in range(2)]
    start_s = time.perf_counter()
    page.reload()
    page.wait_for_selector("path.shape-fused")
    page.wait_for_selector(".js-plotly-plot .trace")
    show("The page", {"a layer on or off": max(toggle_s), "reload": time.perf_counter() - start_s})
    page.wait_for_selector("body[aria-busy=false]")
    page.evaluate(WATCH_FRAMES)
    for _ in range(3):
        page.click(".leaflet-control-zoom-in")
        page.wait_for_timeout(400)
        page.mouse.move(600, 250)
        page.mouse.down()
        page.mouse.move(750, 300, steps=20)
        page.mouse.up()
    typical_ms, longest_ms = np.percentile(page.evaluate("gaps"), [50, 100])
    print(f"Zooming and panning: median frame {typical_ms:.0f} ms, longest {longest_ms:.0f} ms")


def main() -> None:
    """Starts a server of its own."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_long_walk(Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 820})
        page.set_default_timeout(120_000)
        with serving(Path(sys.argv[1])) as (_, port):
            measure(page, f"http://127.0.0.1:{port}/", Path(folder))


if __name__ == "__main__":
    main()
