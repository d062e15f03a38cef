"""`export`: writes a model's locator and odometer as ONNX."""

import argparse
import importlib.util
import logging
from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.files import refuse_existing, refuse_same_file, staged, write_json

_log = logging.getLogger(__name__)
_PARTS = ("locator", "odometer")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    add = parser.add_argument
    add("--model", type=Path, metavar="DIR", help="a run's workdir (default: the shipped odometer)")
    add("--out", type=Path, metavar="FILE", required=True, help="such as model.onnx")
    add("--part", choices=_PARTS, help="export only this part of a model that has both")
    add("--overwrite", action="store_true", help="replace files that exist")
    parser.epilog = (
        "The metadata is also written beside the model, to model.onnx.json. Of a model with both"
        " parts, the odometer goes to model.odometer.onnx."
    )


def _metadata_path(model: Path) -> Path:
    """For runtimes that cannot read a model's own metadata, such as ONNX Runtime Web."""
    return model.with_name(f"{model.name}.json")


def run(args: argparse.Namespace) -> None:
    """Converts and checks each part, and writes them only if all agree with JAX."""
    if not all(map(importlib.util.find_spec, ("jax2onnx", "onnx", "onnxruntime"))):
        raise InputError("Export needs an extra. In the checkout, run: pip install '.[export]'")
    if args.out.is_dir():
        raise InputError(f"{args.out} is a folder. Give a file, such as {args.out / 'model.onnx'}.")
    from indoor_core.model_folder import part_names

    held = ["odometer"] if args.model is None else part_names(args.model)
    parts = [part for part in _PARTS if part in held and args.part in (None, part)]
    if not parts:
        name = args.model or "The shipped model"
        raise InputError(f"{name} has no {args.part or 'network'}, only: {', '.join(held)}.")
    paths = [args.out, args.out.with_stem(f"{args.out.stem}.odometer")][: len(parts)]
    outputs = [*paths, *map(_metadata_path, paths)]
    refuse_same_file({path.name: path for path in outputs})
    for path in outputs:
        refuse_existing(path, args.overwrite)

    from hytra_jax import Locator
    from indoor_app.export.locator import export_locator
    from indoor_app.export.odometer import export_odometer
    from odometry_jax import Odometer

    models = [
        export_locator(Locator.load(args.model))
        if part == "locator"
        else export_odometer(Odometer.load(args.model))
        for part in parts
    ]
    for part, path, (content, description, agreement) in zip(parts, paths, models, strict=True):
        with staged(path) as partial:
            partial.write_bytes(content)
        write_json(_metadata_path(path), description)
        written = f"{path} ({len(content) / 1e6:.1f} MB) and {_metadata_path(path)}"
        _log.info("Wrote the %s to %s: %s.", part, written, agreement)
