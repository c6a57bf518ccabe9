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
CHANNEL = np.dtype(
    [
        *_layout(
            "kind is_overruled reference"  # the last is an angle's usual direction
            " last last_time before_reset period"  # for a total's rate
            " rises falls resets wraps lowest highest"  # what tells the kinds apart
            " n_codes n_huge"  # its error codes of late, and all its values beyond LARGEST
        ).descr,
        ("codes", np.float64, 4),  # see codes.py: the latest low and high, and those before
    ]
)

# Of its signal, against the bounds.
TRACK = np.dtype(
    [
        *_layout(
            "total expected count bottom top spread was_hit"  # the open bucket
            " slow residual"  # the worst running mean's signed ratio; the longest, in its units
            " cusum shift_since shift_line shift_total shift_expected shift_count shift_buckets"
            " last change still still_since still_line"  # the rows since the signal last changed
            " resolution usual_change jumped"  # its least change of late, and its mean one
            " longest_still longest_idle longest_frozen largest_change"  # since the last block
            " is_near"  # it has come near a bound since that was fitted
            " n_rows began calm residuals n_residuals"  # an excursion that is under way
            " new hidden excused"  # for how many more rows the field is not asked of it
            # The level has moved by `offset`, which the bounds know of, and `step`, which they do
            # not yet. Of that much, `home` is accepted, and `first_home` was there in its history.
            " step offset home first_home moved_at"
            " is_barred"  # its excursions are attacks, and never become routine
        ).descr,
        ("means", np.float64, len(SPANS)),
    ]
)

# The columns of `stillness`: the most rows at one value, at zero, and with all channels at rest;
# where zero is; the highest value; and the largest change that is no jump.
STILL, IDLE, FROZEN, ZERO, CEILING, JUMP = range(6)
# The columns of `ranges`: the values that the field has learnt; those that have recurred; whether
# they did so at all hours; and the values and the largest change that the relations have learnt.
LEARNT_LOW, LEARNT_HIGH, LOWEST, HIGHEST, IS_FLAT = range(5)
RELATED_LOW, RELATED_HIGH, RELATED_CHANGE = range(5, 8)

ASPECTS = "value", "level", "stuck", "stayed"
VALUE, LEVEL, STUCK, STAYED = range(len(ASPECTS))
# What is found of one reading. `since` and `line` are of the row at which that began.
FINDING = _layout("aspect seen usual low high since line")


def blank(layout: np.dtype, n_channels: int) -> Array:
    return np.zeros((n_channels, layout.itemsize // 8))


def fields(state: Array, layout: np.dtype) -> Array:
    return state.view(layout)[:, 0]
