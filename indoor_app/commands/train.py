"""`train`: runs the experiment that a config describes."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from indoor_app import experiments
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
    parser.epilog = (
        "Change a setting with --config.NAME=VALUE, as in --config.data.path=survey.csv."
    )


def run(args: argparse.Namespace) -> None:
    """Loads the config and hands it to its experiment."""
    from indoor_app.config_files import load_config

    config = load_config(args.config, args.overrides)
    known = [module.name for module in pkgutil.iter_modules(experiments.__path__)]
    if config.get("experiment") not in known:
        raise InputError(f"{args.config}: `experiment` must be one of {', '.join(known)}.")
    importlib.import_module(f"{experiments.__name__}.{config.experiment}").run(config, args.workdir)
