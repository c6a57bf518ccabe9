"""Numbers, however people and spreadsheets write them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

_MISSING = frozenset(
    {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unavailable"}
)
AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

PLAIN = re.compile(r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{groups}])\d{{3}}(?:\2\d{{3}})*)([{mark}]\d*)?(e[-+]?\d+)?"
    )
    for mark, groups in {".": ", '\u2019", ",": ". '\u2019"}.items()
}
_DEGREES = re.compile(r"(?<=\d) ?(°[CF]?|%)\s*$")  # a column with no unit may still show these
_GROUPING = re.compile(r"\D")
_FAULT = re.compile(r"#.*[!?]|err|bad", re.IGNORECASE)
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf, "\u221e": math.inf}
_UNIT = re.compile(r"[-+\u2212]?[\d.,]*\d(?:\s*([%°]\D*)|\s(\D{1,6})|(?<=[.,]\d)(\D{1,6}))")


@dataclass(frozen=True)
class NumberFormat:
    """How a column writes its numbers. `decimal` settles only those like 1,234 and 1.234."""

    decimal: str = "."
    unit: str = ""

    def parse(self, text: str) -> float | None:
        """The value of one cell: NaN if it is missing, None if it is not a number."""
        text = text.strip().removesuffix(self.unit) if self.unit else _DEGREES.sub("", text)
        if is_missing(text):
            return math.nan
        sign, digits = _split_sign(text)
        if digits in _WORDS:
            return sign * _WORDS[digits]
        for mark in self.decimal if _AMBIGUOUS.fullmatch(digits) else ".,":
            if match := _SPELLINGS[mark].fullmatch(digits):
                whole, _, fraction, exponent = match.groups("")
                if whole or fraction[1:]:
                    return sign * float(f"{_GROUPING.sub('', whole)}.{fraction[1:]}{exponent}")
        return None


def is_missing(text: str) -> bool:
    return text.strip().casefold() in _MISSING


def is_placeholder(text: str) -> bool:
    """Whether a cell only says that its value is lacking, and so shows nothing of its column."""
    return is_missing(text) or bool(_FAULT.fullmatch(text))


def decimal_mark(values: Iterable[str]) -> str | None:
    """The mark that most of these values prove to be decimal, if any does."""
    votes: Counter[str] = Counter()
    for value in values:
        digits = _split_sign(value)[1]
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)]
        if len(marks) == 1 and marks[0] in digits:
            votes[marks[0]] += 1
    return max(votes, key=votes.__getitem__, default=None)


def shared_unit(values: list[str]) -> str:
    """The unit that follows most of these numbers, as in `21.5 °C`, or nothing."""
    units = Counter(m[m.lastindex or 0] for value in values if (m := _UNIT.fullmatch(value)))
    return next((unit for unit, count in units.items() if 2 * count > len(values)), "")


def _split_sign(text: str) -> tuple[float, str]:
    text = unicodedata.normalize("NFKC", text).strip(" \t\0").replace("\u2212", "-").lower()
    if text.startswith("(") and text.endswith(")"):
        return -1.0, text[1:-1]
    if text.startswith("-"):
        return -1.0, text[1:]
    if text.endswith("-"):
        return -1.0, text[:-1]
    return 1.0, text.removeprefix("+")
