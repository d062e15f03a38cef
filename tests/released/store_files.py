"""Stores small files of every kind that a release writes, for later versions to open.

Run it with the release's checkout, from an empty folder whose path gives nothing away:

    cd /tmp/site && PYTHONPATH=CHECKOUT python store_files.py OUT [KIND]...

Each kind becomes OUT/KIND_VERSION.tar.xz, with its inputs and what the release made of them. All
data is simulated. Never make a release's archives again with later code.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import time
import tomllib
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import indoor_core
from indoor_app import cli, demo_site
from indoor_core.model_folder import ModelPart, load_part, save_model

CHECKOUT = Path(indoor_core.__file__).parents[1]
VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
MAIN = [sys.executable, CHECKOUT / "main.py"]
# TensorBoard's files name the host, submitit's name the checkout, and pictures are large.
LEFT_OUT = {"tensorboard", "jobs", "report.html", "sweep.png", "__pycache__"}
SITE, BUILDING = demo_site.DemoSite(), demo_site.BUILDINGS[1]

WIFI = {"data.path": "survey.csv", "steps": 64, "optimizer.learning_rate": 0.02}
WIFI |= {"optimizer.reports": 2, "model.max_places": 32, "model.head_width": 16}
WIFI |= {f"model.{name}": 8 for name in ("width", "feed_forward_width", "summary_width")}
ONE_FIT = {"holdout.refit": False}
OFTEN = {"optimizer.checkpoint_every_s": 0.001}
LOCATORS = {
    "knn": {},
    "forest": {"model.trees": 5},
    "sao": ONE_FIT | {"model.sao_degree": 4},
    "paper": {},
    "paper_sao_1l": {"model.sao_degree": 4},
    "hytra_1_2": {"model.components": 8, "model.attention_heads": 2},
    "hytra_2_2": {"model.components": 8, "model.attention_heads": 2},
    "transformer": {"model.attention_heads": 2},
    "resnet34": {"steps": 1, "batch_size": 8, "optimizer.learning_rate": 1e-5},
}
SWEEP = """from indoor_app.sweeps import Sweep


def get_config():
    space = {"model.dropout": [0.1, 0.3]}
    return Sweep(base="configs/hytra_hf.py", score="mean_error", space=space, seeds=(0,))
"""


def hytra(*argv):
    cli.run(argv)


def flags(config, settings):
    return [f"--config={config}", *(f"--config.{k}={v}" for k, v in settings.items())]


def keep_only_model(run):
    for path in Path(run).iterdir():
        if path.name != "model":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def repeat_weights(run, name):
    """The ResNets have no width to narrow, but weights that repeat take almost no room."""
    part = load_part(run, name)
    arrays = {
        key: np.resize(array.ravel()[:101], array.shape) if key.startswith("weights.") else array
        for key, array in part.arrays.items()
    }
    shutil.rmtree(run)
    save_model(run, {name: ModelPart(part.description, arrays)})


def kill_at(checkpoint, argv):
    """Leaves `killed`, and the command that resumes it. A copy goes on to the end as `resumed`."""
    Path("command.json").write_text(json.dumps([*argv, "--workdir=killed"]))
    with subprocess.Popen([*MAIN, *argv, "--workdir=killed"]) as process:
        while not any(Path("killed").glob(checkpoint)):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    time.sleep(2)  # A sweep's trial stops a moment later.
    shutil.copytree("killed", "resumed")
    hytra(*argv, "--workdir=resumed")


def write_survey():
    names = {mac: mac.upper().replace(":", "-") for mac in SITE.access_points[2::4]}
    names[SITE.access_points[0]] = "Lobby Printer"
    for file, table in {
        "survey.csv": SITE.survey(phones=4, scans_a_room=1, seed=0),
        "scans.csv": SITE.survey(phones=1, scans_a_room=1, seed=1)[::4],
    }.items():
        table = table.assign(floor=table["floor"].map({1: "G", 2: "1", 3: "2"}))
        table = table[[*table.columns[:6], *names]].rename(columns=names)
        if file == "scans.csv":  # With one from elsewhere.
            table = pd.concat([table[list(names.values())], pd.DataFrame({"Bus": [-50]})])
        table.to_csv(file, index=False)


def write_walk(path, floors, visits, seed):
    indoor_core.write_recording(SITE.walk(BUILDING, floors, visits, seed), path)
    for table in Path(path).parent.glob(f"{Path(path).stem}.*csv"):
        text = re.sub(r"\d+\.\d{4,}(e-\d+)?", lambda m: f"{float(m[0]):.3f}", table.read_text())
        table.write_text(text)


def write_light_walk(path, seed):
    """At half the rate, with accelerometer and gyroscope alone."""
    write_walk(path, [1], 1, seed)
    pd.read_csv(path).iloc[::2, :7].to_csv(path, index=False)
    for side_table in ("truth", "wifi", "pressure"):
        Path(path).with_suffix(f".{side_table}.csv").unlink()


def locators():
    write_survey()
    for variant, settings in {"": {}, **LOCATORS}.items():
        name = variant or "default"
        hytra(*flags(f"configs/hytra_hf.py:{variant}", WIFI | settings), f"--workdir={name}")
        keep_only_model(name)
        if name == "resnet34":
            repeat_weights(name, "locator")
        hytra("locate", "scans.csv", f"--model={name}", f"--out={name}.csv")


def onnx():
    write_survey()
    hytra(*flags("configs/hytra_hf.py", WIFI), "--workdir=run")
    keep_only_model("run")
    hytra("export", "--model=run", "--out=locator.onnx")
    hytra("locate", "scans.csv", "--model=run", "--out=fixes.csv")


def odometers():
    write_walk("walk.csv", [1], 1, seed=0)
    pd.read_csv("walk.csv")[:300].to_csv("walk.csv", index=False)
    for side_table in Path().glob("walk.*.csv"):
        side_table.unlink()
    for seed in range(3):
        write_walk(f"walks/{seed}.csv", [1], 1, seed)
    window = {"steps": 1, "batch_size": 4, "model.window": 64, "model.stride": 20}
    window |= {"data.path": "walks", "optimizer.learning_rate": 1e-5}
    for name, variant in {"equivariant": "smoke", "l5in": "paper", "ronin": "ronin"}.items():
        settings = {"model.members": 2} if name == "equivariant" else window
        hytra(*flags(f"configs/odometry.py:{variant}", settings), f"--workdir={name}")
        keep_only_model(name)
        if name != "equivariant":
            repeat_weights(name, "odometer")
        hytra("odometry", "walk.csv", f"--model={name}", f"--out={name}.csv")
    shutil.rmtree("walks")


def venue():
    for seed, floors in enumerate([[1, 2], [2, 1]] * 2):
        write_walk(f"survey/{seed}.csv", floors, 4, seed)
    for floor in (1, 2):
        Path(f"survey/floor_{floor}.geojson").write_text(json.dumps(demo_site.floor_plan(floor)))
    settings = {f"wifi.{key}": value for key, value in WIFI.items()} | {"data.path": "survey"}
    del settings["wifi.data.path"]
    hytra(*flags("configs/venue.py:quick", settings), "--workdir=venue")
    keep_only_model("venue")
    shutil.rmtree("survey")
    write_walk("walk.csv", [1, 2], 1, seed=9)
    hytra("track", "walk.csv", "--model=venue", "--out=track.csv")
    hytra("odometry", "walk.csv", "--model=venue", "--out=odometry.csv")
    hytra("locate", "walk.csv", "--model=venue", "--out=fixes.csv")


def killed_wifi():
    write_survey()
    kill_at("training/*/checkpoints/16", flags("configs/hytra_hf.py", WIFI | ONE_FIT | OFTEN))
    hytra("locate", "scans.csv", "--model=resumed", "--out=fixes.csv")
    shutil.copy("resumed/predictions.csv", ".")
    shutil.rmtree("resumed")


def killed_odometry():
    for seed in range(2):
        write_light_walk(f"walks/{seed}.csv", seed)
    settings = {"data.path": "walks", "steps": 48, "clip_s": 12.0} | OFTEN
    kill_at("training/**/checkpoints/16", flags("configs/odometry.py:smoke", settings))
    hytra("odometry", "walks/0.csv", "--model=resumed", "--out=odometry.csv")
    shutil.rmtree("resumed")


def sweep():
    write_survey()
    Path("sweep.py").write_text(SWEEP)
    argv = ["sweep", *flags("sweep.py", WIFI | ONE_FIT | OFTEN | {"steps": 96}), "--parallel=1"]
    kill_at("trials/001-seed0/training/*/checkpoints/16", argv)
    Path("resumed").rename("finished")
    shutil.copy("finished/summary.csv", ".")
    for large in ("finished/trials", "killed/trials/000-seed0/training"):
        shutil.rmtree(large)


def noise():
    write_walk("walks/walk.csv", [1], 2, seed=0)
    hytra("simulate", "walks/walk.csv", "--out=fixes.csv")
    pd.read_csv("fixes.csv")[["time", "x", "y"]].to_csv("fixes.csv", index=False)
    hytra("odometry", "walks/walk.csv", "--out=odometry.csv")
    shutil.rmtree("walks")
    fuse = ["fuse", "--fixes=fixes.csv", "--odometry=odometry.csv"]
    hytra(*fuse, "--fix_sigma=2.5", "--drift=0.2", "--save_noise=noise.json", "--out=first.csv")
    Path("first.csv").unlink()
    hytra(*fuse, "--noise=noise.json", "--out=fused.csv")


@contextlib.contextmanager
def served():
    command = [*MAIN, "serve", "--port=0", "--data=data"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            hooks = {"response": [httpx.Response.raise_for_status]}
            address = process.stdout.readline().strip()
            with httpx.Client(base_url=address, timeout=120, event_hooks=hooks) as client:
                yield client
        finally:
            process.terminate()


def recorder():
    imu = SITE.walk(BUILDING, [1], 1, seed=0).imu
    rows = np.c_[imu.time_s + 1.7e9, imu.acc_mps2, imu.gyro_radps].round(3)
    marks = [{"time": 1.7e9 + n, "x": 1.5 * n, "y": 2.0, "floor": f} for n, f in enumerate("GG1")]
    with served() as client:
        # The second walk lacks a piece, which is still on the phone.
        for key, numbers in {"0123456789ab": (0, 1, 2), "ba9876543210": (2, 0)}.items():
            for n in numbers:
                piece = {"name": "Café to stairs", "device": "A phone", "last": n == 2}
                piece |= {"imu": rows[50 * n : 50 * n + 50].tolist(), "waypoints": marks[: n + 1]}
                client.put(f"/api/recordings/{key}/pieces/{n}", json=piece)
                if n == 1:
                    Path("piece_1.json").write_text(json.dumps(piece))
        Path("recordings.json").write_text(client.get("/api/recordings").text)
        for file in ("sensors.csv", "waypoints.csv"):
            Path(file).write_text(client.get(f"/api/recordings/0123456789ab/{file}").text)
    shutil.rmtree("data/workbench", ignore_errors=True)


def workbench():
    write_light_walk("upload/walk.csv", seed=1)
    Path("upload/floor_1.geojson").write_text(json.dumps(demo_site.floor_plan(1)))
    Path("upload/antennas.csv").write_text("x,y\n8,0\n44,15\n")
    with served() as client:
        project = client.post("/workbench/projects", json={}).json()["project"]

        def step(path, **request):
            status = client.post(f"/workbench/{project}/{path}", **request).json()
            while not status["outcome"]:
                status = client.get(f"/workbench/jobs/{status['job']}").json()
            assert not status["outcome"]["error"], status

        def run(form, **values):
            step(f"run/{form}", json=values)

        def ids(*kinds):
            state = json.loads(Path("data/workbench", project, "project.json").read_text())
            return [item["id"] for item in state["items"] if item["id"].startswith(kinds)]

        files = [("files", (path.name, path.read_bytes())) for path in Path("upload").iterdir()]
        step("upload/project", files=files)
        run("settings", name="South building")
        (recording,), (waypoints,) = ids("recording"), ids("waypoints")
        run("truth", recording=recording, waypoints=waypoints, method="steps")
        network = {"error": "1", "rate": 1, "users": 1, "seed": 7, "capacity": 500, "spells": "0"}
        network |= {"spell_length": "2:10", "spell_error": "5:15", "quality_classes": 5}
        run("simulate", truth=ids("truth")[0], antennas=ids("antennas"), **network)
        run("odometry", recording=recording, method="network", attitude="default")
        run("fuse", fixes=ids("fixes")[0], odometry=ids("odometry")[0])
        chosen = {"tracks": ids("fixes", "odometry", "fused"), "plans": ids("plan")}
        run("compare", truth=ids("truth")[0], align="auto", window=10, **chosen)
        run("export")
    Path("data/workbench", project, "downloads/workbench.zip").rename("export.zip")
    Path("project_id.json").write_text(json.dumps(project))
    shutil.rmtree("upload")


def _anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if Path(member.name).name in LEFT_OUT else member


def main(out, *names):
    kinds = [locators, onnx, odometers, venue, killed_wifi, killed_odometry, sweep, noise]
    for make in [*kinds, recorder, workbench]:
        if (name := make.__name__) in names or not names:
            Path(name).mkdir()
            with contextlib.chdir(name):
                make()
            with tarfile.open(Path(out, f"{name}_{VERSION}.tar.xz"), "w:xz") as archive:
                for path in sorted(Path(name).iterdir()):
                    archive.add(path, path.name, filter=_anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
