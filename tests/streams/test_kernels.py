"""Each of the streams' kernels against a plain twin."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.streams import regression, relations, signals, tracking
from fedgrav.streams.margins import running_means
from fedgrav.streams.state import CHANNEL, FINDING, SPANS, STUCK, TRACK, VALUE, blank, fields
from fedgrav.streams.timeline import HIGH, LOW, MEAN, SLOT, Timeline

seeds = st.integers(0, 999)


def with_gaps(values, rng, share=0.1):
    return np.where(rng.random(values.shape) < share, np.nan, values)


def exponential_mean(values, span):
    """From zero, down the first axis. A missing value leaves it as it is."""
    padded = pd.DataFrame(np.r_[np.zeros((1, values.shape[1])), values])
    return padded.ewm(alpha=1 / span, adjust=False, ignore_na=True).mean().to_numpy()[1:]


def converted(values, times, kind, reference=0.0):
    """One column's signal, with rates per hour, and its CHANNEL."""
    channels = fields(signals.fresh_state(1), CHANNEL)
    channels["kind"], channels["reference"] = kind, reference
    return signals.convert(values[:, None], times, channels, 3600.0)[:, 0], channels[0]


@given(seeds)
def test_a_totals_rate_matches_its_plain_twin(seed):
    rng = np.random.default_rng(seed)
    waits = rng.uniform(50, 70, 200)
    waits[150] = 86_400
    total = 1000 + rng.uniform(0, 5, 200).cumsum()
    total[rng.integers(60, 140) :] -= 1000
    total, times = with_gaps(total, rng), waits.cumsum()

    known = np.flatnonzero(~np.isnan(total))
    rises, waited = np.diff(total[known]), np.diff(times[known])
    expected = np.full(200, np.nan)
    expected[known[1:]] = np.where((rises < 0) | (waited > 3600), np.nan, 3600 * rises / waited)
    np.testing.assert_allclose(converted(total, times, signals.TOTAL)[0], expected)


def test_a_total_that_drops_out_for_one_reading_has_no_leap_on_its_return():
    rates, _ = converted(np.array([500.0, 501, 0, 503, 504]), 3600.0 * np.arange(5), signals.TOTAL)
    np.testing.assert_allclose(rates, [np.nan, 1, np.nan, np.nan, 1])


@given(seeds, st.floats(0, 360))
def test_an_angle_matches_its_plain_twin(seed, reference):
    degrees = np.random.default_rng(seed).uniform(0, 360, 100)
    expected = reference + np.angle(np.exp(1j * np.radians(degrees - reference)), deg=True)
    found, _ = converted(degrees, np.arange(100.0), signals.ANGLE, reference)
    np.testing.assert_allclose(found, expected, atol=1e-9)


@given(seeds)
def test_a_level_passes_unchanged_and_its_steps_are_counted(seed):
    rng = np.random.default_rng(seed)
    values = with_gaps(rng.integers(0, 360, 200).astype(float), rng)
    values[7] = np.inf
    found, channel = converted(values, np.arange(200.0), signals.LEVEL)
    np.testing.assert_array_equal(found, values)

    known = values[np.isfinite(values)]
    steps, is_reset = np.diff(known), known[1:] < known[:-1] / 4
    assert channel[["rises", "falls", "resets", "wraps", "lowest", "highest"]].item() == (
        (steps > 0).sum(),
        ((steps < 0) & ~is_reset).sum(),
        is_reset.sum(),
        (np.abs(steps) > 270).sum(),
        known.min(),
        known.max(),
    )


@given(seeds, st.integers(1, 12))
def test_merged_buckets_match_their_plain_twin(seed, width):
    rng = np.random.default_rng(seed)
    times = rng.exponential(200, 300).cumsum()
    values, flags = with_gaps(rng.normal(size=(300, 2)), rng), rng.integers(3, size=(300, 2))
    merged = Timeline.of_rows(times, values, flags).at_width(width)

    slots = times // SLOT
    buckets = [slots, (np.arange(300) - np.searchsorted(slots, slots)) // width]
    grouped = pd.DataFrame(values).groupby(buckets)
    np.testing.assert_array_equal(merged.times, pd.Series(times).groupby(buckets).first())
    np.testing.assert_array_equal(merged.counts, grouped.size())
    np.testing.assert_array_equal(merged.flags, pd.DataFrame(flags).groupby(buckets).max())
    for part, name in (LOW, "min"), (MEAN, "mean"), (HIGH, "max"):
        np.testing.assert_allclose(merged.values[:, part], grouped.agg(name), atol=1e-5)


@given(seeds)
def test_buckets_that_are_merged_again_count_by_their_rows(seed):
    values = np.random.default_rng(seed).normal(size=(100, 2))
    rows = Timeline.of_rows(np.arange(100.0), values, np.zeros((100, 2)))
    (whole,) = rows.at_width(7).at_width(100).values
    np.testing.assert_allclose(whole, [values.min(0), values.mean(0), values.max(0)], atol=1e-5)


@given(seeds)
def test_running_means_match_their_plain_twin(seed):
    rng = np.random.default_rng(seed)
    deviations = with_gaps(rng.standard_t(2, (100, 3)), rng)
    means = np.stack([exponential_mean(np.arcsinh(deviations), span) for span in SPANS], axis=-1)
    means[np.isnan(deviations)] = np.nan
    np.testing.assert_allclose(running_means(deviations), means, atol=1e-5)


def plain_disagreements(values, leeway, weights, run):
    """Row by row, with a full matrix for the signals and one for their last values."""
    width = values.shape[1]
    matrices = np.zeros((2, width + regression.GROUP, width))
    for k in range(width):
        matrices[:, k - k % regression.GROUP + np.arange(weights.shape[2]), k] = weights[k]
    (current, lagged), own = matrices[:, :width], matrices[0].diagonal()
    leeway = np.where((leeway * own) ** 2 < regression.LEAST_ENERGY, 0, leeway)
    leeway[np.isnan(values)] = np.inf
    seen_before = taken = np.full(width, np.nan)
    energies, found = np.zeros(width), []
    for i, (seen, free) in enumerate(zip(values, leeway, strict=True)):
        is_first = bool(run) and i % run == 0
        before = np.where(free > 0, taken, seen_before) + (np.nan if is_first else 0)
        now = np.where(np.isinf(free), np.nan_to_num(before), seen)
        last = np.where(np.isnan(before), now, before)
        for k in np.tile(np.flatnonzero(free), regression.SWEEPS):
            predicted = now[k] - (current[k] @ now + lagged[k] @ last) / own[k]
            middle, furthest = np.nan_to_num(seen[k]), regression.FURTHEST / own[k]
            now[k] = predicted.clip(-furthest, furthest).clip(middle - free[k], middle + free[k])
        squares = (current @ now + lagged @ last) ** 2
        if not is_first:
            energies += (
                squares / (1 + squares / regression.MOST_ENERGY) - energies
            ) / regression.SPAN
        energies[np.isinf(free)], seen_before, taken = 0, seen, now
        found.append(energies.copy())
    return np.array(found)


@given(seeds, st.sampled_from([1, 5, regression.GROUP + 6]), st.sampled_from([0, relations.RUN]))
def test_disagreements_match_their_plain_twin(seed, width, run):
    rng, size = np.random.default_rng(seed), min(width, regression.GROUP)
    values = with_gaps(rng.normal(size=(3 * relations.RUN, width)), rng)
    leeway = rng.choice([0, 0.01, 0.7, np.inf], values.shape)
    weights = rng.normal(0, 1 / size, (width, 2, size)).astype(np.float32)
    weights[np.arange(width), 0, np.arange(width) % regression.GROUP] = 3
    model, state = (
        regression.Regression.of(np.full(width, 5.0), weights),
        regression.fresh_state(width),
    )

    scores, energies, _ = regression.disagreements(values + 5, leeway, model, state, run)
    expected = plain_disagreements(values, leeway, weights, run)
    np.testing.assert_allclose(energies, expected, atol=1e-3)
    np.testing.assert_allclose(scores, np.log(expected.sum(1) + regression.LEAST_ENERGY), atol=1e-3)


def tracked(values, *, fast=(np.inf, np.inf), slow=np.inf, still=np.inf, floor=0.0, width=1):
    """The ratios and findings of rows a second apart, against these limits.

    All from -1 to 1 is expected; readings reach 2 below that and 3 above, and means stray by 0.5.
    """
    n_rows, n = values.shape
    schedule = np.tile(np.float32([0, -1, 1, 2, 3, 0.5]), (1, 1, n, 1))
    limits, floors = np.full((n, 1 + len(SPANS), 2), slow), np.zeros((n, 1 + len(SPANS)))
    limits[:, 0], floors[:, 0] = fast, floor
    stillness = np.tile([still, np.inf, np.inf, np.inf, np.inf, np.inf], (n, 1))
    bounds = (
        schedule,
        limits,
        floors,
        stillness,
        np.tile([-np.inf, np.inf] * 2 + [0] + [np.nan] * 3, (n, 1)),
    )
    rules = np.empty((0, 4)), np.zeros(n), float(width), 1.0, 16.0, 22.0, np.inf
    stamps = np.arange(float(n_rows))[:, None] * [1, 0, 1]
    state, findings = (np.zeros(6), fields(blank(TRACK, n), TRACK)), np.zeros(values.shape, FINDING)
    return tracking.track(values, stamps, bounds, rules, state, findings)[0], findings


@given(seeds, st.sampled_from([0.0, 4.0]))
def test_a_readings_ratio_matches_its_plain_twin(seed, floor):
    rng = np.random.default_rng(seed)
    values = with_gaps(rng.normal(0, 4, (200, 3)), rng)
    ratios, findings = tracked(values, fast=(1.5, 2.0), floor=floor)
    down, up = (-1 - values) / max(2 * 1.5, floor), (values - 1) / max(3 * 2.0, floor)
    np.testing.assert_allclose(ratios, np.fmax(np.maximum(down, up), 0))
    np.testing.assert_array_equal(findings["seen"][ratios > 1], values[ratios > 1])
    assert (findings["aspect"][ratios > 1] == VALUE).all()


@given(seeds, st.sampled_from([1, 4]))
def test_the_ratio_of_the_running_means_matches_its_plain_twin(seed, width):
    values, limit = np.random.default_rng(seed).normal(1, 2, (240, 2)), 4.0
    buckets = values.reshape(-1, width, 2).mean(axis=1)
    z = np.arcsinh((buckets - np.clip(buckets, -1, 1)) / 0.5)
    means = np.array([exponential_mean(z, span) for span in SPANS])
    is_borne_out = z * np.sign(means) > limit / 4
    worst = (np.abs(means) * is_borne_out).max(axis=0) / limit
    # A bucket counts from the row after its last.
    expected = np.r_[np.zeros((1, 2)), worst[:-1]].repeat(width, axis=0)
    np.testing.assert_allclose(tracked(values, slow=limit, width=width)[0], expected, atol=1e-9)


@given(seeds)
def test_the_ratio_of_a_standstill_matches_its_plain_twin(seed):
    lengths = np.random.default_rng(seed).integers(1, 30, 20)
    levels = 1.0 + np.arange(20) % 2
    values, rows_still = levels.repeat(lengths), np.concatenate(list(map(np.arange, lengths)))
    ratios, findings = tracked(values[:, None], still=12.0)
    assert ratios[:, 0] == pytest.approx(rows_still / 12, rel=0.05)
    assert (findings["aspect"][ratios > 1] == STUCK).all()
