import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, precision_recall_curve

from fedgrav.pages import row_store
from fedgrav.pages.accuracy import ScoreHistogram
from fedgrav.pages.series import Lanes, Scored, excerpts, extremes
from fedgrav.pipeline import Incident, Reason
from fedgrav.pipeline.incident_json import as_record, from_record
from fedgrav.sources import Batch
from tests.pipeline.plant import batch_of


def chunks(batch, scores, size):
    spans = (slice(start, start + size) for start in range(0, len(batch), size))
    return [Scored(batch.take(span), scores[span]) for span in spans]


@given(st.integers(0, 1000), st.integers(1, 5000), st.integers(1, 40))
def test_thinning_keeps_the_ends_and_every_columns_extremes(seed, n_rows, n_buckets):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy((n_rows, 2))
    values[1:][rng.random((n_rows - 1, 2)) < 0.2] = np.nan
    kept = extremes(values, np.arange(n_rows), n_buckets)
    assert len(kept) <= 4 * n_buckets + 2
    assert (kept[0], kept[-1]) == (0, n_rows - 1)
    for extreme in np.nanmin, np.nanmax:
        assert extreme(values[kept], axis=0).tolist() == extreme(values, axis=0).tolist()


def test_an_incident_of_a_million_rows_keeps_its_spikes_in_a_few_points():
    bar, spikes = np.random.default_rng(0).normal(size=1_000_000), np.arange(1, 20) * 50_001
    bar[spikes] = np.resize([9.0, -9.0], len(spikes))
    batch = batch_of(pd.DataFrame({"bar": bar}))
    incident = Incident("anomaly", "", None, None, 10, 999_990, (Reason("bar", "value", 9.0),))
    [excerpt] = excerpts([incident], chunks(batch, np.zeros(len(bar)), 65_536))
    assert len(excerpt.lines) < 1_100
    assert excerpt.lines[np.abs(excerpt.readings["bar"]) == 9].tolist() == spikes.tolist()


@given(st.integers(20, 700))
def test_an_excerpt_is_of_its_own_device_however_rows_are_batched(size):
    batch = batch_of(pd.DataFrame({"bar": np.arange(1000.0)}), devices=["a", "b"] * 500)
    reasons = Reason("bar", "value", 1.0), Reason("protocol", "value", "gre")
    incident = Incident("anomaly", "b", None, None, 501, 521, reasons)
    [excerpt] = excerpts([incident], chunks(batch, np.zeros(1000), size))
    assert {name: values.tolist() for name, values in excerpt.readings.items()} == {
        "bar": list(range(501 - 2 * 120, 521 + 2 * 60 + 1, 2))
    }


def test_a_misdated_row_does_not_squeeze_the_overview_and_its_score_still_shows():
    times, scores = np.r_[np.arange(999.0), 3e7], np.r_[np.zeros(999), 0.9]
    lanes = Lanes.blank(["pump"], times, 10)
    lanes.add(0, times, scores)
    assert lanes.edges[-1] == 998
    assert lanes.peaks.tolist() == [[0] * 9 + [0.9]]


def test_the_tape_gives_back_its_rows_and_lets_the_oldest_go_when_full(tmp_path, monkeypatch):
    monkeypatch.setattr(row_store, "FILE_BYTES", 1)
    readings = pd.DataFrame({"line": np.arange(40_000.0), "text": pd.Categorical(["x"] * 40_000)})
    spool = row_store.RowStore(tmp_path)
    for scored in chunks(batch_of(readings, devices="pump"), np.full(40_000, 0.25), 5_000):
        spool.add(*scored)
    played = list(spool)
    assert spool.is_cut
    assert not list(tmp_path.iterdir())
    assert [one.batch.readings["line"].iloc[0] for one in played] == [20_000, 30_000]
    assert {(*one.batch.devices.unique(), *np.unique(one.scores)) for one in spool} == {
        ("pump", 0.25)
    }
    spool.close()


def test_the_curve_and_the_confusion_matrix_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    is_attack = rng.random(3000) < 0.3
    scores = np.clip(rng.integers(1, 45, 3000) + 20 * is_attack, 1, 63) / 64  # some are just 0.5
    labels = pd.Categorical(np.where(is_attack, "scan", "normal"))
    tally = ScoreHistogram()
    for scored in chunks(
        Batch(pd.DataFrame(index=range(3000)), np.arange(3000), labels=labels), scores, 700
    ):
        tally.add(scored)
    assert tally.confusion.tolist() == confusion_matrix(is_attack, scores > 0.5).tolist()
    precision, recall, _ = precision_recall_curve(is_attack, scores)
    ours = np.array(tally.curve())[:, tally.counts.any(axis=0)]
    np.testing.assert_allclose(ours, [recall[:-1], precision[:-1]])


def test_an_incident_comes_back_from_its_record():
    reasons = Reason("bar", "value", np.inf, 4.0, 0.0, 5.0), Reason("state", "value", "inf", "7")
    incident = Incident("anomaly", "pump", 1.8e9, 1.8e9 + 0.5, 3, 9, reasons, 5, 0.75, "scan", id=2)
    assert from_record(as_record(incident)) == incident
