"""The results on the page: the table of the last comparison, and its two charts."""

import html as markup
from collections.abc import Mapping
from typing import Any

from dash import dcc, html

from indoor_app.web.workbench.results import CHARTS, METRES, SHARES

_BENT = (
    "This truth was bent from dead reckoning and shares its short-term errors, which flatters"
    " odometry and fusion."
)


def results(comparison: Mapping[str, Any] | None) -> list[Any]:
    """The children of the results card."""
    if comparison is None:
        text = "Step 5 puts the errors here: a table, their distribution and their course in time."
        return [html.H2("Results"), html.P(text, className="muted")]
    rows = comparison["rows"]
    shares = {key: SHARES[key] for key in SHARES if any(key in row["scores"] for row in rows)}
    titles = ["Track", *METRES.values(), *shares.values()]
    body = [html.Tr(_cells(row, list(shares))) for row in rows]
    table = [html.Thead(html.Tr([html.Th(title) for title in titles])), html.Tbody(body)]
    options: Any = {"displayModeBar": False, "responsive": True}
    size = {"height": 210}
    charts = [dcc.Graph(figure=_chart(rows, which), config=options, style=size) for which in CHARTS]
    return [
        html.H2(f"Error in metres against {comparison['truth']}"),
        html.P(_BENT, className="muted", hidden=not comparison.get("is_bent")),
        html.Div(html.Table(table, className="table"), className="scroll"),
        html.Div(charts, className="charts"),
    ]


def _cells(row: Mapping[str, Any], shares: list[str]) -> list[Any]:
    scores = row["scores"]
    values = [(scores.get(key), ".2f") for key in METRES] + [(scores.get(k), ".0%") for k in shares]
    texts = ["\N{EN DASH}" if value is None else format(value, style) for value, style in values]
    swatch = html.Span(className="swatch", style={"color": row["colour"]})
    return [html.Th([swatch, html.Span(row["label"])]), *map(html.Td, texts)]


def _chart(rows: list[dict[str, Any]], which: str) -> dict[str, Any]:
    title, *axes = CHARTS[which]
    x_axis, y_axis = (
        {"title": {"text": text, "standoff": 6}, "rangemode": "tozero", "gridcolor": "#e8ebf0"}
        | {"zerolinecolor": "#c5ccd7"}
        for text in axes
    )
    lines = [
        {
            "x": row[which][0],
            "y": row[which][1],
            "name": markup.escape(row["label"], quote=False),  # Plotly takes it as HTML.
            "mode": "lines",
            "line": {"color": row["colour"], "width": 2 if which == "cdf" else 1.3},
        }
        for row in rows
    ]
    return {
        "data": lines,
        "layout": {
            "title": {"text": title, "x": 0, "font": {"size": 13, "weight": 600}},
            "xaxis": x_axis,
            "yaxis": y_axis,
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
            "margin": {"l": 48, "r": 8, "t": 30, "b": 40},
            "showlegend": False,  # The table above is the legend.
        },
    }
