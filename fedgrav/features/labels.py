"""What a label means, whether it comes from a file, an array or an operator."""

import unicodedata
from collections.abc import Collection

NORMAL = "normal"
UNKNOWN = "unknown"
NORMAL_WORDS = frozenset({NORMAL, "benign"})

_NO_LABEL = frozenset(
    {
        "",
        UNKNOWN,
        "-",
        "nan",
        "n/a",
        "null",
        "-99",
        "-999",
        "-9999",
        "no label",
        "needmanuallabel",
        "<none>",
    }
)


def tidy(text: str) -> str:
    """The text without padding, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", text.strip().strip("\0"))


def label_key(value: str) -> str:
    """What the spellings of one label share: `Normal.` and `normal`, or `0.0`, `false` and `0`."""
    key = unicodedata.normalize("NFKC", tidy(value)).casefold().removesuffix(".")
    try:
        return f"{float(key):.15g}"
    except ValueError:
        return {"false": "0", "true": "1"}.get(key, key)


def to_label(value: str, normal: Collection[str] = ()) -> str | None:
    """NORMAL, the name of a class, or None for no label. `normal` replaces the usual values."""
    key = label_key(value)
    if key in ({label_key(name) for name in normal} or {*NORMAL_WORDS, "0"}):
        return NORMAL
    if key in _NO_LABEL:
        return None
    if key == NORMAL:
        return f"{NORMAL} (as labelled)"
    return key if key.lstrip("-").isdigit() else tidy(value)
