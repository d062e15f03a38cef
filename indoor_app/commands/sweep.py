"""`sweep`: trains many configs and ranks them on held-out data."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from indoor_core.errors import InputError

if TYPE_CHECKING:
    from indoor_app.sweeps.definition import Sweep


def seeds(text: str) -> tuple[int, ...]:
    """Reads "0,1,2"."""
    return tuple(map(int, text.split(",")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--config", metavar="FILE", help="the sweep, as in configs/sweeps/")
    source.add_argument(
        "--report", type=Path, metavar="DIR", help="only summarise the sweep in this folder"
    )
    add("--workdir", type=Path, metavar="DIR", help="where to write or resume (default: new)")
    add("--seeds", type=seeds, metavar="0,1,2", help="instead of the file's seeds")
    add("--candidates", type=int, metavar="N", help="search this many, instead of the file's")
    add("--score", metavar="NAME", help="rank by this held-out score, instead of the file's")
    add("--retry", action="store_true", help="run failed trials again")
    add(
        "--parallel",
        type=int,
        metavar="N",
        help="trials at a time; more than there are GPUs share them "
        "(default: one for each accelerator, else for each core; 16 on Slurm)",
    )
    add("--launcher", choices=("local", "slurm"), default="local", help="(default local)")
    add(
        "--sbatch",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option for each Slurm job, such as partition=gpu, gpus=1 or time=MINUTES",
    )
    parser.epilog = "Change a setting in every trial with --config.NAME=VALUE."


def _with_flags(sweep: "Sweep", args: argparse.Namespace) -> "Sweep":
    flags = {name: getattr(args, name) for name in ("seeds", "candidates", "score")}
    given = {name: value for name, value in flags.items() if value is not None}
    return dataclasses.replace(sweep, overrides=[*sweep.overrides, *args.overrides], **given)


def run(args: argparse.Namespace) -> None:
    """Runs or resumes the sweep, and prints its summary."""
    from indoor_app.sweeps.definition import load_sweep
    from indoor_app.sweeps.driver import run_trials
    from indoor_app.sweeps.folder import Folder, open_folder
    from indoor_app.sweeps.local import LocalLauncher
    from indoor_app.sweeps.slurm import SlurmLauncher
    from indoor_app.sweeps.summary import summarise

    if args.report is not None:
        if args.overrides or args.workdir or args.retry:
            raise InputError("--report trains nothing. It takes only --score and --seeds.")
        folder = Folder.read(args.report)
        folder.sweep = _with_flags(folder.sweep, args)
        folder.read_results()
        print(summarise(folder))
        return
    if args.parallel is not None and args.parallel < 1:
        raise InputError(f"--parallel must be at least 1, not {args.parallel}.")
    if args.sbatch and args.launcher != "slurm":
        raise InputError("--sbatch needs --launcher=slurm.")
    sweep = _with_flags(load_sweep(args.config), args).checked()
    with open_folder(args.workdir, sweep, [f"--plugin={file}" for file in args.plugin]) as folder:
        launcher: LocalLauncher | SlurmLauncher
        if args.launcher == "slurm":
            options = dict(option.lstrip("-").partition("=")[::2] for option in args.sbatch)
            launcher = SlurmLauncher(folder.path / "jobs", args.parallel, options)
        else:
            trials = max(sweep.size, len(folder.candidates)) * len(sweep.seeds)
            launcher = LocalLauncher(folder.path / "jobs", args.parallel, trials)
        with launcher:
            run_trials(folder, launcher, args.retry)
        print(summarise(folder))
