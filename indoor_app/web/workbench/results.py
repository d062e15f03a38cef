"""The last comparison, and the titles that its table, charts and figures share."""

from typing import Any

from indoor_app.web.workbench.project import Project
from indoor_core.files import read_json
from indoor_core.migrations.workbench import upgrade_comparison

# A chart's key in each row of the comparison: its title, and those of x and y.
CHARTS = {
    "cdf": ("Distribution of the error", "error (m)", "rows within it (%)"),
    "time": ("Error over time", "time from the start (s)", "error (m)"),
}
METRES = {"mean": "Mean", "median": "Median", "p75": "75%", "p95": "95%", "max": "Max"}
METRES |= {"ate": "ATE", "rte": "RTE"}
SHARES = {"point_in_polygon": "Right polygon", "floor_hit": "Right floor"}
SHARES |= {"coverage95": "In 95% region", "share_scored": "Truth scored"}


def read_comparison(project: Project) -> dict[str, Any] | None:
    """The last comparison, without the scores that rest on an item that has since been removed."""
    if not (path := project.root / "comparison.json").is_file():
        return None
    comparison = upgrade_comparison(read_json(path))
    present = {item.id for item in project.read().of()}
    truth, *others = comparison["inputs"]
    plans = set(others) - {row["id"] for row in comparison["rows"]}
    rows = [row for row in comparison["rows"] if row["id"] in present]
    if truth not in present or not rows:
        return None
    if not plans <= present:
        for row in rows:
            row["scores"].pop("point_in_polygon", None)
            row["command"] = [word for word in row["command"] if not word.startswith("--plan=")]
    return comparison | {"rows": rows}
