"""When two spellings of a building, floor or room are one label."""

import re
import unicodedata

_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,]0+)?")


def label_key(label: object) -> str | None:
    """The spelling under which labels are compared: "f1" is "F1", and "2.0" and "02" are "2".

    A missing label, None or NaN, has the key None.
    """
    if label is None or label != label:
        return None
    text = unicodedata.normalize("NFKC", " ".join(str(label).split()).casefold())
    text = text.replace("\u2212", "-").rstrip(".") or text
    return "".join(match.groups("")) if (match := _WHOLE_NUMBER.fullmatch(text)) else text
