"""What devices of one kind have in common, so that they can share a model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

TEXT_BUCKETS = 32
MAX_WIDTH = 2048
WINDOW_RANGE = 8, 1024
AUTO_WINDOWS = 8, 16  # for a very short history, and for any other
NAMELESS = "value"  # the column of a bare number

# Formulas 26, 27 and 28 of the gravity field paper.
FEATURE_GROUPS = (
    ("robust_mean", "quartile_ratio", "deviation_entropy", "spread", "median_deviation"),
    ("roughness", "turn_rate", "autocorrelation", "slope", "crossing_rate", "longest_run"),
    ("band_imbalance", "flatness", "sequency", "spectral_kurtosis"),
)
WINDOW_FEATURES = tuple(name for group in FEATURE_GROUPS for name in group)

# What a stream's vector holds for each channel. The more channels, the sooner the list is cut.
STREAM_ITEMS = (
    *("reading", "level", "roughness", "spread", "change", "slope", "autocorrelation"),
    *("turn_rate", "median_deviation", "sequency", "crossing_rate", "flatness", "band_imbalance"),
    *("deviation_entropy", "quartile_ratio", "spectral_kurtosis", "longest_run", "robust_mean"),
)
STREAM_WIDTH = 54
FEWEST_ITEMS = 3


@dataclass(frozen=True, order=True)
class Columns:
    """The names of the numeric and the text columns, in the order that vectors hold them."""

    numeric: tuple[str, ...]
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.width <= MAX_WIDTH:
            raise ValueError(
                f"{len(self.numeric)} numeric and {len(self.text)} text columns cannot be used: "
                f"there is room for 1 to {MAX_WIDTH}, and a text column counts as {TEXT_BUCKETS}"
            )

    @classmethod
    def of(cls, numeric: Iterable[str], text: Iterable[str] = ()) -> "Columns":
        """In an order that every gateway agrees on, and in which "2" comes before "10"."""

        def ordered(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(sorted(names, key=lambda name: (len(name), name)))

        return cls(ordered(numeric), ordered(text))

    @property
    def names(self) -> tuple[str, ...]:
        return self.numeric + self.text

    @property
    def width(self) -> int:
        """The length of an encoded row."""
        return len(self.numeric) + TEXT_BUCKETS * len(self.text)


@dataclass(frozen=True, order=True)
class Profile:
    """A kind of device. A fleet has one model for each."""

    columns: Columns
    window: int = 0  # in rows; 0 where rows are independent
    name: str = ""  # the user's, to keep apart devices that have the same columns

    def __post_init__(self) -> None:
        if self.window:
            check_window(self.window)

    @property
    def is_federated(self) -> bool:
        """A lone value might be a pressure at one site and a count at the next."""
        return bool(self.name) or [name.casefold() for name in self.columns.names] != [NAMELESS]

    @property
    def features(self) -> tuple[str, ...]:
        """What a vector holds for each numeric column."""
        channels = len(self.columns.numeric)
        if not (self.window and channels):
            return STREAM_ITEMS[:1]
        room = 1 + (MAX_WIDTH - self.columns.width) // channels
        return STREAM_ITEMS[: min(max(STREAM_WIDTH // channels, FEWEST_ITEMS), room)]

    @property
    def items(self) -> list[tuple[str, str]]:
        """The column and the feature that each item of a vector stands for.

        A vector starts with the readings, and ends with the buckets, whose feature is "text".
        """
        numbers = [(name, feature) for feature in self.features for name in self.columns.numeric]
        return numbers + [(name, "text") for name in self.columns.text for _ in range(TEXT_BUCKETS)]

    @property
    def width(self) -> int:
        """The length of the vectors that a detector sees."""
        return self.n_numeric + TEXT_BUCKETS * len(self.columns.text)

    @property
    def n_numeric(self) -> int:
        """How many of them come before the text buckets."""
        return len(self.columns.numeric) * len(self.features)


def window_length(window: int | str | None, n_rows: float = math.inf) -> int:
    """The rows in a window, or 0 for independent rows, given a history of `n_rows`.

    "auto" ignores the readings, on which like devices might disagree.
    """
    if window is None:
        return 0
    short, usual = AUTO_WINDOWS
    if window == "auto":
        return usual if n_rows >= 4 * usual else short
    return check_window(window)


def check_window(length: object) -> int:
    """`length` as an int, or ValueError."""
    shortest, longest = WINDOW_RANGE
    if not (isinstance(length, Integral) and shortest <= int(length) <= longest):
        raise ValueError(f"a window must be {shortest} to {longest} rows long, not {length!r}")
    return int(length)
