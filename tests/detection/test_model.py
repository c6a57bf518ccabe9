import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from fedgrav import Detector
from fedgrav.detection import model
from fedgrav.detection.envelope import Envelope, excess
from fedgrav.detection.shapes import misfits
from fedgrav.features.scaling import standardise
from fedgrav.gravity.field import shortfalls
from fedgrav.incremental.fusion import fused_score
from fedgrav.numerics.calibration import Calibrator


def test_the_fused_surprise_agrees_with_numpy():
    history = np.random.default_rng(0).lognormal(size=(2000, 5))
    own, vectors = Detector(random_state=0).fit(history).online_.ensemble.model, history[:500]
    rows, parts = standardise(vectors, own.scaling), own.parts
    (near, far), homes = shortfalls(rows, parts.field)
    shape = misfits(rows, homes, parts.field.centres, parts.shapes)
    scores = near, shape, excess(rows, parts.envelope), far, fused_score(rows, parts.incremental)
    near, shape, envelope, far, incremental = map(
        Calibrator.surprise, map(Calibrator, own.curves), scores
    )
    bulk = (far + incremental) / 2
    bulk = np.minimum(bulk, model.UNUSUAL + np.log1p(np.maximum(bulk - model.UNUSUAL, 0)))
    expected = logsumexp([(2 * near + shape) / 3, envelope, bulk], 0, np.c_[[0.7, 0.1, 0.2]])
    np.testing.assert_allclose(model.own_surprise(vectors, own), expected, rtol=1e-4, atol=1e-5)


@given(st.integers(1, 40), st.integers(0, 999))
def test_misfits_agree_with_numpy(width, seed):
    rng = np.random.default_rng(seed)
    rows, centres, shapes = (rng.random((n, width), np.float32) for n in (50, 9, 9))
    homes = rng.integers(9, size=50, dtype=np.uint32)
    squared = ((rows - centres[homes]) ** 2 * shapes[homes]).sum(axis=1) + 1e-6
    np.testing.assert_allclose(
        misfits(rows, homes, centres, shapes), np.log(squared) / 2, atol=1e-5
    )


@given(st.integers(1, 40), st.integers(0, 999))
def test_the_excess_agrees_with_numpy(width, seed):
    rows = np.random.default_rng(seed).standard_t(3, size=(200, width)).astype(np.float32)
    envelope = Envelope.around(rows[:50], False)
    mean, below, above = envelope.bounds.astype(float)
    powers = np.maximum((mean - rows) * below, (rows - mean) * above) ** 8
    np.testing.assert_allclose(excess(rows, envelope), (powers / (1 + powers)).sum(1), 1e-4, 1e-9)


@pytest.mark.parametrize("n_noisy", [0, 2, 20])
def test_a_step_past_a_sharp_edge_alarms_beside_noisy_columns(n_noisy):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.uniform(30, 80, 3200), rng.normal(size=(3200, n_noisy))]
    history, stepped = rows[:3000], rows[3000:]
    stepped[:, 0] = 100
    detector = Detector(random_state=0).fit(history)
    assert (detector.predict(stepped) == -1).all()
    assert set(detector.explain(stepped, top=1)["column"]) == {"0"}


def test_a_row_that_moves_what_its_kind_holds_still_is_odd():
    rng = np.random.default_rng(0)
    heartbeats = np.c_[np.full(2000, 60.0), rng.normal(1, 0.002, 2000)]
    uploads = np.c_[rng.normal(900, 90, 2000), rng.normal(1, 0.3, 2000)]
    detector = Detector(random_state=0).fit(np.vstack([heartbeats, uploads]))
    assert detector.predict([[60, 1], [900, 1.3], [60, 1.3]]).tolist() == [1, 1, -1]


@pytest.mark.parametrize("slope", np.linspace(0.3, 0.7, 9))
def test_the_envelope_is_calibrated_on_its_own_scale_when_a_trend_is_barely_significant(slope):
    rows = np.random.default_rng(0).normal(size=(1000, 8))
    rows[:, :3] += np.linspace(-slope, slope, 1000)[:, None]
    own = Detector(random_state=0).fit(rows).online_.ensemble.model
    scores = excess(own.scaling.apply(np.arcsinh(rows)), own.envelope)
    surprises = Calibrator(own.curves[model.ENVELOPE]).surprise(scores)
    assert np.quantile(surprises, 0.95) == pytest.approx(np.log(20), abs=0.4)
