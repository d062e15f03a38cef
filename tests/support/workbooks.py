"""Writes small .xlsx and .xls files, for which no library is installed."""

import io
import struct
import zipfile
from xml.sax.saxutils import escape

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def rows_of(text):
    """The rows of comma-separated text, with numbers as numbers."""

    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return [[value(cell) for cell in line.split(",")] for line in text.splitlines()]


def _xml_cell(place, value):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    number, style = value if isinstance(value, tuple) else (value, 0)
    return f'<c r="{place}" s="{style}"><v>{number!r}</v></c>'


def _relations(*links):
    items = (
        f'<Relationship Id="r{k}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for k, (kind, target) in enumerate(links)
    )
    return f"<Relationships>{''.join(items)}</Relationships>"


def xlsx(sheets):
    """Sheets by name. A cell `(days, 1)` is a date, `(days, 2)` a time and `(days, 3)` a span."""
    names = "".join(f'<sheet name="{name}" r:id="r{k}"/>' for k, name in enumerate(sheets))
    styles = "".join(f'<xf numFmtId="{code}"/>' for code in (0, 22, 21, 46))
    links = [("worksheet", f"worksheets/{k}.xml") for k in range(len(sheets))]
    parts = {
        "_rels/.rels": _relations(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook xmlns:r="{RELATIONS}"><sheets>{names}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _relations(*links),
        "xl/styles.xml": f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>",
    }
    for k, rows in enumerate(sheets.values()):
        body = ""
        for r, row in enumerate(rows, 1):
            cells = (_xml_cell(f"{chr(65 + c)}{r}", v) for c, v in enumerate(row) if v != "")
            body += f'<row r="{r}">{"".join(cells)}</row>'
        parts[f"xl/worksheets/{k}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()


def _record(kind, data=b""):
    return struct.pack("<HH", kind, len(data)) + data


def _binary_cell(row, column, value):
    if isinstance(value, str):
        start = struct.pack("<4HB", row, column, 0, len(value), 1)
        return _record(0x204, start + value.encode("utf-16-le"))
    return _record(0x203, struct.pack("<3Hd", row, column, 0, value))


def _biff8(sheets):
    def part(kind, records):
        return _record(0x809, struct.pack("<HH12x", 0x600, kind)) + records + _record(0x0A)

    offset, index, bodies = 24 + sum(12 + len(name) for name in sheets), b"", b""
    for name, rows in sheets.items():
        entry = struct.pack("<IHBB", offset + len(bodies), 0, len(name), 0) + name.encode()
        index += _record(0x85, entry)
        cells = (_binary_cell(r, c, v) for r, row in enumerate(rows) for c, v in enumerate(row))
        bodies += part(0x10, b"".join(cells))
    return part(0x05, index) + bodies


def xls(sheets):
    """Excel 97's format, up to 60 KB: one stream of records inside a compound file."""
    stream = _biff8(sheets)
    count = max(8, -(-len(stream) // 512))  # A shorter stream would need a second allocation table.
    free, end = 0xFFFFFFFF, 0xFFFFFFFE
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<118I", 0, 1, 1, 0, 4096, end, 0, end, 0, 0, *[free] * 108)
    chain = [0xFFFFFFFD, end, *range(3, count + 2), end, *[free] * (126 - count)]

    def entry(name, kind, child, start, size):
        title = name.encode("utf-16-le")
        fields = (title, len(title) + 2, kind, 1, free, free, child, start, size)
        return struct.pack("<64sHBB3I36xIQ", *fields)

    directory = entry("Root Entry", 5, 1, end, 0) + entry("Workbook", 2, free, 2, count * 512)
    sectors = struct.pack("<128I", *chain) + directory.ljust(512, b"\0")
    return header + sectors + stream.ljust(count * 512, b"\0")
