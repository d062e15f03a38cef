"""Measures everything on docs/benchmarks.md and rewrites that page.

    python benchmarks/page.py [SCRIPT...] [--hardware=TEXT]

It needs the `benchmarks` extra and idle cores. Naming scripts, such as `kalman`, keeps the other
sections as they are. The two models that it needs are trained once, under --runs.
"""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

from runs import measure

_HERE = Path(__file__).parent
_PAGE = _HERE.parent / "docs" / "benchmarks.md"
_HEAD = """# Benchmarks

`python benchmarks/page.py` measures all of this and rewrites the page, in about 10 minutes. It
needs the peers: `pip install -e ".[benchmarks]"`. These figures are from {hardware}.
Accuracy is on each topic's own page, as are [a server under load](serving.md#speed),
[the workbench](workbench.md) and [routes](routes.md).
"""
# By script: the section's title, the script's flags, and what a reader must know.
SECTIONS = {
    "wifi_speed": (
        "WiFi against PyTorch and scikit-learn",
        ["--model={runs}/uji"],
        "On UJIIndoorLoc, compilation excluded. A dense epoch is one batch's time multiplied by the"
        " number\nof batches. The default is a much smaller model. The k-NN has the baseline's"
        " distance.",
    ),
    "odometry_speed": (
        "Odometry against ahrs and PyTorch",
        [],
        "A simulated hour at 200 Hz, through attitude and network. The peer is `ahrs` and the RoNIN"
        " layout at\nstride 10. The default resamples to 50 Hz first. The first call has no"
        " compilation cache.",
    ),
    "kalman": (
        "Kalman filters",
        [],
        "1,000 trajectories of 1,000 steps, each with its own gaps, compilation excluded. The"
        " answers are\nfirst checked to agree. Much of the time goes to writing results, so a call"
        " that gets fresh pages\nfrom the operating system takes twice as long or more. The second"
        " table gives growth in peak memory.",
    ),
    "commands": (
        "Commands and Python entries",
        ["--demo={runs}/demo"],
        "Time and peak memory on simulated inputs. Commands include their start-up, with a"
        " compilation cache\nthat the small input has warmed. Python entries leave out imports,"
        " loading and compilation, but not\ntheir memory.",
    ),
    "endpoints": (
        "HTTP endpoints",
        ["{runs}/demo"],
        "One request at a time over loopback, on the demo's simulated venue: the median of five.",
    ),
}


def main() -> None:
    """Runs each script, and stores the page after each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help=", ".join(SECTIONS))
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--hardware", default=f"{os.cpu_count()} {platform.machine()} cores")
    args = parser.parse_args()
    for name, command in (("demo", "demo"), ("uji", "--config=configs/hytra_hf.py")):
        if not (args.runs / name / "report.html").exists():
            measure(command, f"--workdir={args.runs / name}")
    old = _PAGE.read_text(encoding="utf-8").split("\n## ")[1:] if _PAGE.exists() else []
    bodies = dict(section.split("\n", 1) for section in old)
    for script in args.scripts or SECTIONS:
        title, flags, note = SECTIONS[script]
        line = [sys.executable, _HERE / f"{script}.py", *(f.format(runs=args.runs) for f in flags)]
        tables = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout
        bodies[title] = f"\n`benchmarks/{script}.py`\n\n{note}\n\n{tables.strip()}\n"
        titles = [title for title, *_ in SECTIONS.values() if title in bodies]
        parts = [_HEAD.format(hardware=args.hardware), *(f"{t}\n{bodies[t]}" for t in titles)]
        _PAGE.write_text("\n## ".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
