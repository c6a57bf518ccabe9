"""Counts, durations, lists and users' text, as they are shown in a terminal or a log."""

import re
from collections.abc import Sequence

# Python calls these unprintable: wide and unbreakable spaces, and what joins emoji and letters.
_HARMLESS = re.compile(
    "[\xa0\u202f\u3000]|(?<=[^\x00-\x7f])[\u200c\u200d]|(?<=\U0001f3f4)[\U000e0020-\U000e007f]{1,7}"
)
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first `most` names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(printable(name[:100]) for name in names[:most]) + more


def duration(seconds: float) -> str:
    """In its two largest units, such as "3 h 20 min"."""
    if seconds < 10:
        return f"{seconds:.2g} s"
    whole = round(seconds)
    k = next(k for k, (_, size) in enumerate(_UNITS) if whole >= size)
    count, rest = divmod(whole, _UNITS[k][1])
    smaller = rest // _UNITS[k + 1][1] if rest else 0
    return f"{count} {_UNITS[k][0]}" + (f" {smaller} {_UNITS[k + 1][0]}" if smaller else "")


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal does not obey them."""
    return text if text.isprintable() or _HARMLESS.sub("", text).isprintable() else repr(text)[1:-1]
