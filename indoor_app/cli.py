"""Finds the command, runs it, and turns a user's mistake into a short message."""

import argparse
import errno
import gc
import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from indoor_app.compilation_cache import compilation_cache
from indoor_app.plugins import run_plugin
from indoor_core.errors import InputError

COMMANDS = {
    "train": "train and evaluate what --config describes (the default command)",
    "demo": "run the whole pipeline on a simulated building",
    "locate": "turn WiFi scans into fixes",
    "odometry": "turn an IMU recording into a track that starts at (0, 0)",
    "fuse": "join fixes and odometry in a Kalman smoother or filter",
    "track": "follow recordings through a building with WiFi, IMU and floor plan",
    "truth": "make a ground-truth track from a recording and its waypoints",
    "simulate": "make simulated 5G fixes from a track",
    "evaluate": "score a track against truth, or a locator on a survey",
    "route": "find the shortest walk between two points or rooms",
    "sweep": "train many configs and rank them on held-out data",
    "export": "write a model's networks as ONNX",
    "serve": "start the workbench, the HTTP API and the phone page",
}
_NOTHING_LOST = "Earlier results are whole; a run resumes from its --workdir."
_LOGGERS = ("fusion", "hytra_jax", "indoor_app", "indoor_core", "odometry_jax")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _overview() -> str:
    rows = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return f"usage: hytra COMMAND [flags]\n\n{rows}\n\n`hytra COMMAND --help` lists the flags."


def run(argv: Sequence[str]) -> None:
    """Runs one command line, raising InputError for a mistake of the user's."""
    if not argv or argv[0] in ("-h", "--help"):
        print(_overview())
        return
    name, *flags = ["train", *argv] if argv[0].startswith("-") else argv
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. Choose from {', '.join(COMMANDS)}.")
    command = importlib.import_module(f"indoor_app.commands.{name}")
    parser = _Parser(prog=f"hytra {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file to run first, which registers your own models or data sets",
    )
    # A shell leaves the tilde of --flag=~/path alone.
    flags = [re.sub(r"(?<==)~(?=/)", lambda _: str(Path.home()), flag) for flag in flags]
    args, extra = parser.parse_known_args(flags)
    if extra and name not in ("train", "sweep"):
        parser.error(f"unrecognised arguments: {' '.join(extra)}")
    args.overrides = extra
    for plugin in args.plugin:
        run_plugin(plugin)
    command.run(args)


def _discard_output() -> None:
    """Otherwise exiting would fail again, on what standard output still holds."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    """The entry point of `hytra` and `python main.py`."""
    # By default, collecting takes a fifth of a short command: imports make many objects.
    gc.set_threshold(100_000)
    for package in _LOGGERS:
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        with compilation_cache():
            run(sys.argv[1:])
        sys.stdout.flush()
    except InputError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        _discard_output()
        sys.exit(141)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = f". Make room and run it again. {_NOTHING_LOST}" if full else ""
        _discard_output()
        sys.exit(f"error: {place}{error.strerror or error}{remedy}")
    except MemoryError:
        sys.exit(f"error: out of memory. Split the input. {_NOTHING_LOST}")
    except KeyboardInterrupt:
        print(f"Interrupted. {_NOTHING_LOST}", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # Exiting would otherwise walk all of them again.
