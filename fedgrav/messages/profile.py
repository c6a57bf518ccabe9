"""What devices of one kind have in common, so that they can share a model."""

from collections.abc import Iterable
from dataclasses import dataclass

TEXT_BUCKETS = 32
MAX_WIDTH = 2048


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

    @property
    def width(self) -> int:
        """The length of the vectors that a detector sees."""
        return self.columns.width

    @property
    def n_numeric(self) -> int:
        """How many of them come before the text buckets."""
        return self.width - TEXT_BUCKETS * len(self.columns.text)
