"""What the kernels keep of each channel from one row to the next.

A state is a float64 array with a line for each channel, which `fields` views by name. It is stored
as it is, so a change to a layout needs a migration.
"""

import numpy as np

from fedgrav.numerics.compiled import Array

SPANS = 1.0, 4.0, 16.0  # the buckets that each running mean of the residuals spans


def _layout(names: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in names.split()])


# Of its raw readings.
CHANNEL = _layout(
    "kind is_overruled reference"  # the last is an angle's usual direction
    " last last_time before_reset period"  # for a total's rate
    " rises falls resets wraps lowest highest"  # what tells the kinds apart
)

# Of its signal, against the bounds.
TRACK = np.dtype(
    [
        *_layout(
            "total expected count bottom top spread was_hit"  # the open bucket
            " slow residual"  # the worst running mean's signed ratio; the longest, in its units
            " cusum shift_since shift_line shift_total shift_expected shift_count shift_buckets"
            " last still still_since still_line"  # the rows since the signal last changed
            " resolution usual_change jumped"  # its least change of late, and its mean one
            " longest_still longest_idle longest_frozen largest_change"  # since the last block
            " n_rows began calm residuals n_residuals"  # an excursion that is under way
            " new hidden excused"  # for how many more rows the field is not asked of it
            # The level has moved by `offset`, which the bounds know of, and `step`, which they do
            # not yet. Of that much, `home` is accepted.
            " step offset home moved_at"
            " is_barred"  # its excursions are attacks, and never become routine
        ).descr,
        ("means", np.float64, len(SPANS)),
    ]
)

# What is found of one reading. `since` and `line` are of the row at which that began.
FINDING = _layout("aspect seen usual low high since line")


def blank(layout: np.dtype, n_channels: int) -> Array:
    return np.zeros((n_channels, layout.itemsize // 8))


def fields(state: Array, layout: np.dtype) -> Array:
    return state.view(layout)[:, 0]
