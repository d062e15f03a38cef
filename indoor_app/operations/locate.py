"""One fix for each WiFi scan."""

import pandas as pd

import hytra_jax
from indoor_app.operations.notes import returns_notes
from indoor_core.files import PathLike
from indoor_core.notes import note


@returns_notes
def locate(scans_path: PathLike, model_dir: PathLike) -> pd.DataFrame:
    """The table of `Locator.locate`, for a table of scans, a FIND3 log or a recording."""
    scans = hytra_jax.read_scans(scans_path)
    fixes = hytra_jax.Locator.load(model_dir).locate(scans)
    if unknown := int((fixes["status"] != "ok").sum()):
        note(f"{unknown} of {len(fixes)} scans are unknown: empty, or from somewhere else.")
    return fixes
