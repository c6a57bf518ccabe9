"""Readings of a made-up plant room, and a detector that has learnt their first days."""

import numpy as np
import pandas as pd

from fedgrav import Detector

MONDAY = "2026-03-02"
ROWS_A_DAY = 144


def clock(days, start=MONDAY, **options):
    return pd.date_range(start, periods=days * ROWS_A_DAY, freq="10min", **options)


def hours(times):
    return np.asarray(times.hour + times.minute / 60)


def room(days, seed=0, **options):
    """A temperature with a daily cycle, and a steady pressure."""
    times = clock(days, **options)
    noise = np.random.default_rng(seed).normal(size=(2, len(times)))
    temp = 21 + 2 * np.sin(2 * np.pi * hours(times) / 24) + 0.2 * noise[0]
    return pd.DataFrame({"temp": temp, "pressure": 4 + 0.05 * noise[1]}, times)


def office(days, seed=0, **options):
    """The same, with a fan that runs in working hours."""
    frame = room(days, seed, **options)
    hour, noise = hours(frame.index), np.random.default_rng([seed, 1]).normal(size=len(frame))
    is_working = (frame.index.day_of_week < 5) & (hour >= 8) & (hour < 18)
    return frame.assign(fan_kw=np.where(is_working, 12 + 0.3 * noise, 0.5 + 0.02 * noise))


def during(frame, day, first_hour, last_hour):
    """Which rows lie between these hours, counted from the start of the frame's day `day`."""
    hour = np.arange(len(frame)) * 24 / ROWS_A_DAY - 24 * day
    return (hour >= first_hour) & (hour < last_hour)


def fitted(frame, days=None, **parameters):
    history = frame if days is None else frame[: days * ROWS_A_DAY]
    return Detector(window="auto", random_state=0, **parameters).fit(history)


def alarms(frame, days, **parameters):
    """Which rows alarm when all after the first `days` are watched."""
    scores = fitted(frame, days, **parameters).watch(frame[days * ROWS_A_DAY :])
    return np.r_[np.zeros(days * ROWS_A_DAY, bool), scores > 0.5]


def assert_found(raised, is_fault, share=0.9, most_false=5):
    """That share of the fault alarms, and hardly anything does before it or from a day after."""
    first, last = np.flatnonzero(is_fault)[[0, -1]]
    found, false = raised[is_fault].mean(), raised[:first].sum() + raised[last + ROWS_A_DAY :].sum()
    assert found >= share and false <= most_false, f"{found:.0%} found; {false} false alarms"


def reasons(frame, days, is_fault):
    """The reasons for the fault's rows, from a detector that has watched all before them."""
    first = np.flatnonzero(is_fault)[0]
    detector = fitted(frame, days).partial_fit(frame[days * ROWS_A_DAY : first])
    raised = np.flatnonzero(detector.predict(frame[is_fault]) == -1)
    found = detector.explain(frame[is_fault])
    assert len(raised)
    return found[found["row"].isin(raised)]
