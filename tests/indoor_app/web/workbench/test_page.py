"""The workbench in Chromium. The `page` fixture fails on console errors and outside requests."""

import io
import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import indoor_core
from indoor_app.demo import simulated_site

PATIENCE_MS = 300_000
expect.set_options(timeout=PATIENCE_MS)


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def open_new_project(page, served):
    page.set_default_timeout(PATIENCE_MS)
    page.request.post(f"{served.url}/workbench/projects", data={})
    page.goto(served.url)
    settle(page)


def open_step(page, name):
    if page.locator(f"#step-{name}").get_attribute("open") is None:
        page.click(f"#step-{name} > summary")


def run(page, form):
    with page.expect_response(f"**/run/{form}"):
        page.click(f"#form-{form} > button:not(.small)")
    settle(page)


def upload(page, kind, *paths):
    open_step(page, "data")
    with page.expect_file_chooser() as chooser:
        page.click(f"#upload-{kind} .drop")
    with page.expect_response(f"**/upload/{kind}*"):
        chooser.value.set_files(paths)
    settle(page)


def draw(page, tool, *pixels):
    page.click(f".tools [data-value={tool}]")
    for count, (x, y) in enumerate(pixels, 1):
        page.click("#map", position={"x": x, "y": y})
        expect(page.locator("#hint")).to_contain_text(f"{count} so far")
    with page.expect_response("**/run/draw"):
        page.click("[data-action=done]")
    settle(page)


def download(page, form):
    with page.expect_download() as saved:
        run(page, form)
    return saved.value.path().read_bytes()


def choose(page, field, text):
    page.click(f"#{field} button.dash-dropdown")
    page.get_by_role("option", name=text).click()


def table(page):
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    return [row.locator("th, td").all_inner_texts() for row in page.locator("tbody tr").all()]


def test_from_upload_to_export_with_the_commands_numbers(page, served, venue, hytra, tmp_path):
    walk = simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], [1], 2, seed=5)
    indoor_core.write_recording(walk, tmp_path / "walk.csv")
    marks = pd.read_csv(tmp_path / "walk.waypoints.csv")
    plan = simulated_site.floor_plan(1)
    for feature in plan["features"]:
        feature["properties"]["name"] = "<img src=x>"
    (tmp_path / "floor_1.geojson").write_text(json.dumps(plan))
    (tmp_path / "bad.csv").write_text("x,y\n1,two\n")

    open_new_project(page, served)
    upload(page, "plan", tmp_path / "floor_1.geojson")
    upload(page, "recording", tmp_path / "walk.csv", tmp_path / "walk.wifi.csv")
    upload(page, "waypoints", tmp_path / "bad.csv")
    expect(page.locator("#upload-waypoints .bad")).to_contain_text("bad.csv, line 2")
    upload(page, "waypoints", tmp_path / "walk.waypoints.csv")
    expect(page.locator("#upload-waypoints .bad")).to_have_count(0)
    expect(page.locator("path.shape-plan")).to_have_count(len(plan["features"]))
    page.locator("path.shape-plan").first.hover(position={"x": 6, "y": 6})
    expect(page.locator(".leaflet-tooltip")).to_have_text("<img src=x>")

    page.get_by_text("Next: Ground truth").first.click()
    page.get_by_text("Choose waypoints").click()
    expect(page.locator(".ticks input:checked")).to_have_count(len(marks))
    page.locator(".ticks input").nth(2).uncheck()
    run(page, "truth")
    page.get_by_text("Next: Simulate 5G").click()
    draw(page, "antennas", (150, 100), (450, 300))
    page.fill("#simulate-rate input", "fast")
    run(page, "simulate")
    expect(page.locator("#simulate-rate .error")).to_contain_text("Give a number")
    for field, text in {"rate": "2", "error": "0.5:1.5", "seed": "11"}.items():
        page.fill(f"#simulate-{field} input", text)
    run(page, "simulate")
    page.get_by_text("Next: Odometry and fusion").click()
    for form in ("odometry", "fuse", "track"):
        run(page, form)
    expect(page.locator(".leaflet-band-pane path")).to_have_count(2)
    open_step(page, "compare")
    run(page, "compare")
    shown = table(page)
    open_step(page, "export")
    zipfile.ZipFile(io.BytesIO(download(page, "export"))).extractall(out := tmp_path / "out")
    assert Image.open(io.BytesIO(download(page, "figure"))).format == "PNG"
    choose(page, "figure-which", "Error distribution")
    choose(page, "figure-file_format", "SVG")
    assert b"<svg" in download(page, "figure")

    recording, antennas = tmp_path / "walk.csv", out / "antennas" / "antennas.csv"
    indoor_core.write_table(marks.drop(2), chosen := tmp_path / "chosen.csv")
    truth, fixes, odometry = (tmp_path / f"{name}.csv" for name in ("truth", "fixes", "odometry"))
    (tmp_path / "walk.pressure.csv").unlink()  # It was not uploaded.
    noise = ["--rate=2", "--error=0.5:1.5", "--seed=11", f"--antennas={antennas}"]
    commands = {
        "truth": ["truth", recording, f"--waypoints={chosen}"],
        "fixes": ["simulate", truth, *noise],
        "odometry": ["odometry", recording],
        "fused": ["fuse", f"--fixes={fixes}", f"--odometry={odometry}"],
        "tracked": ["track", recording, f"--model={venue}"],
    }
    for kind, words in commands.items():
        hytra(*words, f"--out={tmp_path / kind}.csv")
        paths = next(out.glob(f"files/*/{kind}.csv")), tmp_path / f"{kind}.csv"
        ours, theirs = (pd.read_csv(path).select_dtypes("number") for path in paths)
        pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=1e-3)
    assert len(shown) == 4
    for row, kind in zip(shown, list(commands)[1:], strict=True):
        flags = [f"--plan={tmp_path / 'floor_1.geojson'}", "--json"]
        flags += ["--align=rigid"] * (kind == "odometry")
        scores = json.loads(hytra("evaluate", tmp_path / f"{kind}.csv", truth, *flags))
        expected = [scores[key] for key in ("mean", "median", "p75", "p95", "max", "ate")]
        np.testing.assert_allclose(np.array(row[1:7], float), expected, atol=0.006)
        assert float(row[8].rstrip("%")) == pytest.approx(100 * scores["point_in_polygon"], abs=0.6)


def test_the_example_on_a_phone_survives_a_reload_and_a_restart(page, served, serve, tmp_path):
    page.set_viewport_size({"width": 390, "height": 780})
    open_new_project(page, served)
    held = []
    page.route("**/run/example", lambda route: held.append(route))
    page.get_by_text("Load the example").click()
    expect(page.locator("#progress")).to_be_visible()
    open_step(page, "export")  # The page does not wait for the work.
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.locator("#floors button")).to_have_text(["2", "1"])
    settle(page)
    page.click("#floors [data-value='2']")
    expect(page.locator("#floors [aria-pressed=true]")).to_have_text("2")
    draw(page, "line", (80, 145), (200, 145), (200, 110))
    draw(page, "polygon", (70, 100), (150, 100), (150, 180))
    draw(page, "markers", (250, 170))
    open_step(page, "truth")
    page.get_by_text("Or walk a drawn line").click()
    run(page, "walk")
    page.get_by_text("Next: Simulate 5G").click()
    page.fill("#simulate-seed input", "42")
    run(page, "simulate")
    page.get_by_label("Show Antennas").click()
    expect(page.locator(".antenna")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Remove Drawn markers").click()
    expect(page.get_by_label("Remove Drawn markers")).to_have_count(0)
    settle(page)
    layers = page.locator("#layers .name").all_inner_texts()
    assert len(layers) == 11
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    def check_page():
        settle(page)
        expect(page.locator("#layers .name")).to_have_text(layers, use_inner_text=True)
        expect(page.locator("#simulate-seed input")).to_have_value("42")
        expect(page.get_by_label("Show Antennas")).to_have_attribute("aria-pressed", "false")
        expect(page.locator("path.shape-plan")).to_have_count(18)

    address = page.url
    page.request.post(f"{served.url}/workbench/projects", data={})  # As another tab would.
    page.reload()
    check_page()
    assert page.url == address
    expect(page.locator("path.shape-fixes")).to_have_count(1)
    page.click("#floors [data-value='1']")
    expect(page.locator("path.shape-fixes")).to_have_count(0)
    shutil.copytree(served.data_dir / "workbench", tmp_path / "workbench")
    with serve(tmp_path) as restarted:
        page.goto(restarted.url)
        check_page()
        assert not page.problems
        restarted.process.kill()
        page.click("#floors [data-value='2']")
        expect(page.locator("#lost")).to_be_visible()
        page.goto("about:blank")
        page.problems.clear()


def test_the_street_map_is_fetched_only_when_asked_for(page, served, tmp_path):
    Image.new("RGB", (1, 1)).save(tile := tmp_path / "tile.png")
    (tmp_path / "masts.csv").write_text("longitude,latitude\n10.0040,53.5405\n10.0045,53.5408\n")
    asked = []
    page.route("https://tile.*/**", lambda route: (asked.append(route), route.fulfill(path=tile)))
    open_new_project(page, served)
    expect(page.get_by_label("Show the street map")).to_be_disabled()
    upload(page, "antennas", tmp_path / "masts.csv")
    expect(page.locator(".antenna")).to_have_count(2)
    assert not asked
    page.get_by_label("Show the street map").click()
    expect(page.locator(".leaflet-tile-loaded").first).to_be_attached()
    expect(page.locator("#credit")).to_contain_text("OpenStreetMap")
    assert asked
    page.goto("about:blank")
