import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard
from scipy.stats import entropy, gmean
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedgrav import WindowFeatures
from fedgrav.features.profile import STREAM_ITEMS, WINDOW_FEATURES
from fedgrav.features.windows import Windows

seeded = settings(max_examples=40, deadline=None, derandomize=True)


def statistical(x):
    n, d, ordered = len(x), x - x.mean(), np.sort(x)
    return [
        np.average(x, weights=(1 + (d / x.std()) ** 2 / 16) ** -8),
        (ordered[-1 - n // 4] - ordered[n // 4]) / np.ptp(x),
        -np.log(((d / np.abs(d).sum()) ** 2).sum()) / np.log(n),
        ((d**4).mean() / x.var()) ** 0.5,
        (1.4826 * np.sort(np.abs(x - np.median(x)))[n // 2]),
    ]


def temporal(x):
    n, d, steps = len(x), x - x.mean(), np.diff(x)
    slopes = [np.polyfit(np.arange(len(half)), half, 1)[0] for half in np.split(x, [n // 2])]
    runs = np.split(np.sign(steps), np.flatnonzero(np.diff(np.sign(steps))) + 1)
    return [
        (np.abs(steps).mean()),
        (steps[1:] * steps[:-1] < 0).mean(),
        sum(d[lag:] @ d[:-lag] / 2**lag for lag in range(1, 5)) / (d @ d),
        (np.abs(slopes).max()),
        np.diff(d > 0).mean(),
        max(np.abs(run).sum() for run in runs) / (n - 1),
    ]


def spectral(x):
    n = 2 ** int(np.log2(len(x)))
    walsh = sorted(hadamard(n), key=lambda row: np.count_nonzero(np.diff(row)))
    energy = (walsh @ x[-n:])[1:] ** 2
    shares = energy / energy.sum()
    return [
        sum(abs(band.sum() - 0.25) for band in np.split(shares, [n // 8, n // 4, n // 2])),
        gmean(shares * (n - 1) + 0.01),
        shares @ np.arange(1, n) / (n - 1),
        np.log(shares @ shares * (n - 1)) / np.log(n - 1),
    ]


@seeded
@given(st.sampled_from([8, 13, 16, 60, 256]), st.integers(0, 999), st.booleans())
def test_the_features_match_their_plain_twin(length, seed, has_ties):
    x = np.random.default_rng(seed).normal(size=length).cumsum()
    x = np.pi * x.round() + (np.arange(length) == length - 1) / 3 if has_ties else x
    features = WindowFeatures(length, fuse=False).fit_transform(x[:, None])[-1]
    np.testing.assert_allclose(features, statistical(x) + temporal(x) + spectral(x), atol=1e-6)


def test_the_fusion_matches_its_plain_twin():
    X = np.random.default_rng(0).normal(size=(400, 1))
    raw = WindowFeatures(16, fuse=False).fit_transform(X)[15:]
    z = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    groups = np.split(z * np.tanh(0.4 * np.abs(z)), [5, 11], axis=1)
    weighted = np.hstack([g * entropy(np.abs(g), axis=1, keepdims=True) for g in groups])
    fused = WindowFeatures(16).fit_transform(X)
    expected = (weighted - weighted.mean(axis=0)) / weighted.std(axis=0)
    np.testing.assert_allclose(fused[15:], expected, atol=1e-4)
    assert not fused[:15].any()


def test_a_stream_adds_the_reading_its_change_and_its_recent_mean():
    x = np.random.default_rng(0).normal(size=40)
    vectors, _ = Windows.empty(1, 16, 4, ("reading", "change", "level")).slide(x[:, None])
    expected = x[-1], x[-1] - x[-2], np.average(x[-16:], weights=np.arange(1, 17))
    np.testing.assert_allclose(vectors[-1], expected)


@pytest.mark.parametrize("feature", STREAM_ITEMS)
def test_a_feature_is_the_same_whichever_others_are_asked_for(feature):
    X = np.random.default_rng(0).normal(size=(40, 1))
    together = Windows.empty(1, 16, 4, STREAM_ITEMS).slide(X)[0][:, STREAM_ITEMS.index(feature)]
    np.testing.assert_array_equal(Windows.empty(1, 16, 4, (feature,)).slide(X)[0][:, 0], together)


@seeded
@given(st.lists(st.integers(0, 120), max_size=6), st.integers(1, 16))
def test_batches_make_no_difference(cuts, step):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((120, 2)) < 0.1, np.nan, rng.normal(size=(120, 2)))
    start = windows = Windows.empty(2, 16, step, STREAM_ITEMS)
    parts = []
    for batch in np.split(X, sorted(cuts)):
        vectors, windows = windows.slide(batch)
        parts.append(vectors)
    np.testing.assert_array_equal(np.vstack(parts), start.slide(X)[0])


def test_features_are_held_between_steps_and_gaps_are_passed_over():
    X = np.random.default_rng(0).normal(size=(60, 1))
    each = WindowFeatures(8, fuse=False).fit_transform(X)
    gapped = np.insert(X, [20, 20, 33], [[np.nan], [np.inf], [np.nan]], axis=0)
    stepped = WindowFeatures(8, 5, fuse=False).fit_transform(gapped)
    is_known = np.isfinite(gapped[:, 0])
    np.testing.assert_array_equal(stepped[is_known][7:], each[7::5].repeat(5, axis=0)[:53])
    assert np.isnan(stepped[~is_known]).all()


def test_a_flat_window_has_a_mean_and_nothing_else():
    frame = pd.DataFrame({"a": [0.1] * 20, "b": -3e9})
    transformer = WindowFeatures(16, fuse=False).set_output(transform="pandas")
    last = transformer.fit_transform(frame).iloc[-1]
    assert len(last) == 2 * len(WINDOW_FEATURES)
    assert last[last != 0].to_dict() == {"a_robust_mean": 0.1, "b_robust_mean": -3e9}


@pytest.mark.parametrize("options", [{"length": 4}, {"length": "8"}, {"step": 0}, {"step": 33}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="must be"):
        WindowFeatures(**options).fit(np.zeros((50, 1)))


ORDER_MATTERS = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "a window depends on the rows before it",
)


@parametrize_with_checks([WindowFeatures(8)], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_it_is_a_scikit_learn_transformer(estimator, check):
    check(estimator)
