"""The thread that brings the batches of a caller's own source to the engine."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pandas as pd

from fedgrav.gateway.health import Health, log
from fedgrav.gateway.inputs.inbox import Inbox, Rows
from fedgrav.sources.batch import Batch, Source, StoredBatch, StoredText
from fedgrav.sources.limits import MAX_NAME


def pull(source: Source, name: str, inbox: Inbox, health: Health) -> None:
    """Until the source ends or fails. It is asked for a batch once the last one is durable."""
    try:
        for batch in source:
            submit(_plain(batch), name, inbox)
    except InterruptedError:
        return
    except Exception as error:  # to start it again might repeat its readings
        log.exception("%s has failed", name)
        health.report(name, f"it failed with {type(error).__name__} and is not read any more")


def submit(batch: Batch, name: str, inbox: Inbox) -> None:
    """Wait until the batch is durable. Raises InterruptedError if the gateway stops first."""
    are_bad = [row.bad for row in batch.unread]
    rows = Rows(
        name, with_devices(batch, name), Future(), are_bad.count(True), are_bad.count(False)
    )
    inbox.put(rows, len(batch))
    inbox.wait_for(rows.stored)


def with_devices(batch: Batch, default: str) -> Batch:
    """The batch with a device for each row, by a name that the database can hold."""
    given = StoredText([], np.full(len(batch), -1))
    if batch.devices is not None:
        given = StoredText.of(batch.devices)
    names = np.array([*map(_text, given.values), _text(default)], object)  # -1 picks the default
    return replace(batch, devices=pd.Categorical(pd.Index(names[given.codes], dtype=object)))


def _plain(batch: Batch) -> Batch:
    """The batch as the journal will give it back, with float64 and categorical columns only."""
    if any(len(part) != len(batch) for part in (batch.readings, batch.times) if part is not None):
        raise ValueError("a batch must have a row of readings, and a time, for each of its lines")
    frame = batch.readings.rename(columns=_text)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].astype(object).map(_text, na_action="ignore")
    return replace(StoredBatch.of(replace(batch, readings=frame)).batch(), unread=batch.unread)


def _text(value: object) -> str:
    return str(value)[:MAX_NAME].encode(errors="replace").decode()
