"""Counts, lists and users' text, as they are shown in a terminal or a log."""

import re
from collections.abc import Sequence

# Python calls these unprintable: wide and unbreakable spaces, and what joins emoji and letters.
_HARMLESS = re.compile(
    "[\xa0\u202f\u3000]|(?<=[^\x00-\x7f])[\u200c\u200d]|(?<=\U0001f3f4)[\U000e0020-\U000e007f]{1,7}"
)


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first `most` names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(printable(name[:100]) for name in names[:most]) + more


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal does not obey them."""
    return text if text.isprintable() or _HARMLESS.sub("", text).isprintable() else repr(text)[1:-1]
