"""`train`: runs the experiment that a config describes."""

import argparse
import contextlib
import json
import pkgutil
from pathlib import Path

from indoor_app import experiments
from indoor_app.plugins import tie_to_run
from indoor_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("--config", required=True, metavar="FILE[:variant]", help="the experiment")
    parser.add_argument(
        "--workdir",
        type=Path,
        metavar="DIR",
        help="where to write or resume (default: a new folder)",
    )
    # A sweep's trial may wait in a queue while its config file is edited.
    parser.add_argument("--queued_as", type=json.loads, help=argparse.SUPPRESS)
    hosts = parser.add_argument_group("several hosts (run the same command on each)")
    hosts.add_argument("--cluster", action="store_true", help="ask Slurm, MPI or the cloud")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0 yourself")
    hosts.add_argument("--processes", type=int, metavar="N", help="with their number")
    hosts.add_argument("--process_id", type=int, metavar="I", help="and this one's, from 0")
    parser.epilog = (
        "Change a setting with --config.NAME=VALUE, as in --config.data.path=survey.csv."
    )


def run(args: argparse.Namespace) -> None:
    """Loads the config and hands it to its experiment."""
    from indoor_app.config_files import config_sha256, load_config, refuse_edited
    from indoor_core.training import cluster, runs

    config = load_config(args.config, args.overrides)
    # An unedited file may give other settings here, if it counts cores or reads a variable.
    if args.queued_as and args.queued_as["sha256"] != config_sha256(args.config):
        refuse_edited(args.config, args.queued_as["config"], config)
    known = [module.name for module in pkgutil.iter_modules(experiments.__path__)]
    if config.get("experiment") not in known:
        raise InputError(f"{args.config}: `experiment` must be one of {', '.join(known)}.")
    if args.coordinator is None and (args.processes, args.process_id) != (None, None):
        raise InputError("--processes and --process_id need --coordinator=HOST:PORT.")
    if args.plugin and args.workdir:
        tie_to_run(args.workdir, args.plugin)
    with contextlib.ExitStack() as stack:
        if args.cluster or args.coordinator:
            stack.enter_context(cluster.joined(args.coordinator, args.processes, args.process_id))
        if args.workdir:
            with cluster.all_or_none():
                runs.refuse_other_settings(args.workdir, config, defaults=load_config(args.config))
        experiments.named(config.experiment).run(config, args.workdir)
