"""One HTML file from headings, text, tables and figures, with nothing to fetch."""

import base64
import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from indoor_core.files import staged

# Okabe and Ito's colours stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
# Matplotlib's own font lacks Chinese and Japanese, and it warns of each named font that is absent.
_CJK_FONTS = {"Noto Sans CJK JP", "WenQuanYi Micro Hei", "Microsoft YaHei", "Hiragino Sans GB"}
_STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.family": ["sans-serif", *sorted(_CJK_FONTS.intersection(get_font_names()))],
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # A user's label may hold dollar signs.
}
_TEMPLATE = Path(__file__).with_name("page.html")


class Section(NamedTuple):
    """A heading over paragraphs (plain text), tables (their index is not shown) and figures."""

    title: str
    blocks: Sequence[str | pd.DataFrame | Figure]


@contextlib.contextmanager
def plot_style() -> Iterator[None]:
    """The project's look, as a decorator or a block around whatever draws or saves a figure."""
    with mpl.rc_context(_STYLE):
        yield


def panels(count: int, columns: int = 3, height_in: float = 3.2) -> tuple[Figure, list[Any]]:
    """A figure as wide as the page, with `count` axes in rows."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(min(10, 5.5 * columns), height_in * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def learning_curves(histories: dict[str, list[dict[str, float]]]) -> Figure:
    """One panel for each score that `fit` reported, with a line for each named fit."""
    frames = {name: pd.DataFrame(rows).set_index("step") for name, rows in histories.items()}
    scores = list(dict.fromkeys(score for frame in frames.values() for score in frame))
    figure, axes = panels(len(scores), columns=4, height_in=2.4)
    for ax, score in zip(axes, scores, strict=True):
        for colour, (name, frame) in zip(COLOURS, frames.items(), strict=False):
            if score in frame:
                ax.plot(frame[score], color=colour, label=name)
        ax.set(title=score, xlabel="step")
    axes[0].legend()
    return figure


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return f"{value:,.2f}" if isinstance(value, float | np.floating) else str(value)


def _block(block: str | pd.DataFrame | Figure) -> dict[str, Any]:
    if isinstance(block, pd.DataFrame):
        rows = [[_cell(value) for value in row] for row in block.itertuples(index=False)]
        return {"header": list(block.columns), "rows": rows}
    if isinstance(block, Figure):
        png = io.BytesIO()
        block.savefig(png, format="png", dpi=110, metadata={"Software": None})
        return {"png": base64.b64encode(png.getvalue()).decode()}
    return {"text": block}


@plot_style()
def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Writes the report. All text is escaped, so labels from a user's file stay text."""
    template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), autoescape=True)
    content = [(section.title, list(map(_block, section.blocks))) for section in sections]
    with staged(path) as partial:
        partial.write_text(template.render(title=title, sections=content), encoding="utf-8")
