import subprocess
import sys

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

DRAW = """
import io, sys
from matplotlib.font_manager import fontManager
fontManager.addfont(sys.argv[1])
from indoor_app.reports.page import panels, plot_style
with plot_style():
    figure, (ax,) = panels(1)
    ax.set_title("Floor 一")
    figure.savefig(io.BytesIO())
"""


def test_chinese_labels_are_drawn_in_an_installed_font(tmp_path):
    font = FontBuilder(1000)
    font.setupGlyphOrder(glyphs := [".notdef", "one"])
    font.setupCharacterMap({ord("一"): "one"})
    font.setupGlyf({name: TTGlyphPen(None).glyph() for name in glyphs})
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "WenQuanYi Micro Hei", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "font.ttf")
    command = [sys.executable, "-c", DRAW, tmp_path / "font.ttf"]
    # Matplotlib warns of each glyph that it draws as a box, and of each font that it lacks.
    assert subprocess.run(command, capture_output=True, check=True, text=True).stderr == ""
