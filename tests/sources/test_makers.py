"""A week of each maker's messages, in the shapes that its documentation gives.

In each, the temperature is far too high for six hours of the sixth day, while batteries run down,
radios change channel and totals rise. That must open one incident, and nothing else may.
"""

import json
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pytest

from fedgrav.pipeline import Pipeline
from fedgrav.sources import Overrides
from fedgrav.sources.records import RecordReader, Skipped

START, DAY, PERIOD = datetime(2026, 3, 2, tzinfo=UTC).timestamp(), 86_400, 600
FAULT = START + 5.5 * DAY, START + 5.75 * DAY


@dataclass
class Moment:
    """`n` counts the messages, `day` the whole days, and `total` is a running total of `power`."""

    n: int
    time: float
    day: int
    temp: float
    calm: float
    power: float
    total: float
    rssi: int

    def iso(self, zone="Z"):
        return datetime.fromtimestamp(self.time, UTC).strftime(f"%Y-%m-%dT%H:%M:%S{zone}")

    def frame(self):
        return b64encode(self.n.to_bytes(2) + int(self.temp * 100).to_bytes(4)).decode()


def week():
    rng, total = np.random.default_rng(0), 5_000.0
    for n, time in enumerate(np.arange(START, START + 7 * DAY, PERIOD).tolist()):
        temp, calm, power = rng.normal([21, 18, 60], [0.2, 0.2, 2]).round(2).tolist()
        temp += 15 * (FAULT[0] <= time < FAULT[1])
        total, day = round(total + power * PERIOD / 3600, 3), int(time - START) // DAY
        yield Moment(n, time, day, temp, calm, power, total, int(rng.normal(-60 - 4 * day, 2)))


def zigbee2mqtt(at):
    cell = {"battery": 100 - at.day, "voltage": 3025 - 10 * at.day, "power_outage_count": at.day}
    update = {"installed_version": 5 + at.day // 4, "state": "idle"}
    rest = {"linkquality": 200 + at.rssi, "last_seen": at.iso(), "update": update}
    yield "zigbee2mqtt/cellar", {"temperature": at.temp, "humidity": at.power} | cell | rest
    yield "zigbee2mqtt/cellar/availability", {"state": "online"}


def tasmota(at):
    meter = {"TotalStartTime": "2025-01-01T00:00:00", "Total": at.total, "Power": at.power}
    meter |= {"Yesterday": 1.4 + at.day / 100, "Today": at.n % 144 / 100, "Period": 10}
    probe = {"Id": "3C01D607D2B5", "Temperature": at.temp}
    yield (
        "tele/plug/SENSOR",
        {"Time": at.iso(""), "DS18B20": probe, "ENERGY": meter, "TempUnit": "C"},
    )
    wifi = {"AP": 1, "SSId": "lab", "Channel": 1 + at.day, "Mode": "11n", "RSSI": 140 + at.rssi}
    wifi |= {"Signal": at.rssi, "LinkCount": at.day, "Downtime": f"0T00:00:0{at.day}"}
    state = {"Uptime": f"{at.day}T00:10:11", "UptimeSec": at.n * PERIOD, "Heap": 27 - at.day}
    state |= {"SleepMode": "Dynamic", "Sleep": 50, "LoadAvg": 19 + at.day, "MqttCount": at.day}
    yield "tele/plug/STATE", {"Time": at.iso(""), **state, "POWER": "ON", "Wifi": wifi}
    yield "tele/plug/LWT", b"Online"


def shelly(at):
    energy = {"total": at.total, "by_minute": [at.power * 16.7] * 3, "minute_ts": int(at.time)}
    switch = {"id": 0, "source": "timer" if at.day > 3 else "init", "output": True}
    switch |= {"apower": at.power, "aenergy": energy, "temperature": {"tC": at.temp}}
    envelope = {"src": "shellyplus1pm-a8032ab", "dst": "shelly/events", "method": "NotifyStatus"}
    yield "shelly/events/rpc", envelope | {"params": {"ts": at.time, "switch:0": switch}}
    own = {"ts": at.time, "sys": {"ram_free": 9e4 - at.n}, "cloud": {"connected": at.day < 4}}
    yield "shelly/events/rpc", envelope | {"params": own}
    yield (
        "shelly/status/wifi",
        {"sta_ip": "10.0.0.9", "status": "got ip", "ssid": "a", "rssi": at.rssi},
    )
    yield "shelly/online", True


def esphome(at):
    yield "shed/sensor/temperature/state", at.temp
    yield "shed/sensor/shed_wifi_signal/state", at.rssi
    yield "shed/sensor/uptime/state", at.n * PERIOD
    yield "shed/switch/fan/state", b"ON"
    yield "shed/debug", b"\x1b[0;36m[D][sensor:094]: 'Temperature': Sending state\x1b[0m"
    yield "shed/status", b"online"


def rtl_433(at):
    for number, temp in (11, at.calm), (12, at.temp), (13, at.calm - 30):
        radio = {"mic": "CHECKSUM", "mod": "ASK", "freq": 433.9 + at.day / 100, "noise": at.rssi}
        names = {"time": at.iso("").replace("T", " "), "model": "Acurite-Tower", "id": number}
        own = {"channel": "A", "battery_ok": int(at.day < 4), "rssi": at.rssi / 9, "snr": 9.5}
        yield "rtl_433/pi/events", names | own | {"temperature_C": temp} | radio


def chirpstack(at):
    device = {"tenantName": "farm", "deviceName": "tank", "devEui": "0101010101010101"}
    heard = {"gatewayId": f"0016c001f153a14{at.n % 2}", "uplinkId": at.n * 7919, "rssi": at.rssi}
    lora = {"bandwidth": 125_000, "spreadingFactor": 7 + at.day // 2, "codeRate": "CR_4_5"}
    yield (
        "application/17c8/device/0101010101010101/event/up",
        {
            "deduplicationId": f"3ac7e3c4-4401-4b8d-9386-{at.n:012}",
            "time": at.iso(".123456789+00:00"),
            "deviceInfo": device,
            "devAddr": f"0018944{at.day}",
            "adr": True,
            "dr": 5 - at.day // 2,
            "fCnt": at.n % 500,
            "fPort": 2,
            "confirmed": False,
            "data": at.frame(),
            "object": {"temperature": at.temp, "BatV": 3.6 - at.day / 100},
            "rxInfo": [heard | {"snr": 7.5, "channel": at.n % 8}] * (1 + at.day // 4),
            "txInfo": {"frequency": 867_100_000 + at.n % 3 * 200_000, "modulation": {"lora": lora}},
        },
    )
    yield "application/17c8/device/0101010101010101/event/status", {"margin": 20 - at.day}


def the_things_stack(at):
    ids = {"device_id": "tank", "dev_eui": "0004A30B001C0530", "dev_addr": f"00BCB92{at.day}"}
    heard = {"gateway_ids": {"gateway_id": f"gw{at.n % 2}"}, "timestamp": at.n * 4_000_000}
    settings = {
        "data_rate": {"lora": {"spreading_factor": 7 + at.day // 2}},
        "frequency": "868100000",
    }
    yield (
        "v3/farm@ttn/devices/tank/up",
        {
            "end_device_ids": ids,
            "correlation_ids": [f"as:up:01E191YN{at.n}X"],
            "received_at": at.iso(".935284891Z"),
            "uplink_message": {
                "session_key_id": f"AXBSH1Pk6Z0G166RlH16{at.day}Q==",
                "f_port": 2,
                "f_cnt": at.n,
                "frm_payload": at.frame(),
                "settings": settings,
                "consumed_airtime": "0.0616s",
                "decoded_payload": {"temperature": at.temp, "battery_v": 3.6 - at.day / 100},
                "rx_metadata": [heard | {"rssi": at.rssi, "snr": 9.2}],
            },
        },
    )


def telegraf(at):
    for room, temp in ("hall", at.calm), ("lab", at.temp):
        line = f"air,host=pi,room={room} temp={temp},uptime={at.n * PERIOD}i {at.time:.0f}000000000"
        yield "telegraf/pi/air", line.encode()


def senml(at):
    for name, temp in ("urn:dev:ow:1:", at.calm), ("urn:dev:ow:2:", at.temp):
        first = {"bn": name, "bt": at.time, "n": "temp", "u": "Cel", "v": temp}
        yield "site/senml", [first, {"n": "energy", "u": "Wh", "s": at.total}]


# Each maker's devices with their readings. The first reading of the first is the faulty one.
WATCHED = {
    zigbee2mqtt: {"zigbee2mqtt/cellar": ["temperature", "humidity"]},
    tasmota: {
        "tele/plug/SENSOR": ["DS18B20.Temperature", "ENERGY.Power", "ENERGY.Total"],
        "tele/plug/STATE": ["POWER"],
    },
    shelly: {
        "shelly/events/rpc": [
            f"params.switch:0.{key}"
            for key in ("temperature.tC", "apower", "aenergy.total", "output")
        ]
    },
    esphome: {"shed/sensor/temperature/state": ["value"], "shed/switch/fan/state": ["value"]},
    rtl_433: {f"rtl_433/pi/events/Acurite-Tower/A/{n}": ["temperature_C"] for n in (12, 11, 13)},
    chirpstack: {"application/17c8/device/0101010101010101/event/up": ["object.temperature"]},
    the_things_stack: {
        "v3/farm@ttn/devices/tank/up": ["uplink_message.decoded_payload.temperature"]
    },
    telegraf: {f"telegraf/pi/air/{room}": ["fields.temp"] for room in ("lab", "hall")},
    senml: {f"site/senml/urn:dev:ow:{n}:": ["temp", "energy"] for n in (2, 1)},
}


def batches(maker):
    """Each with the time at which it arrived."""
    reader = RecordReader(Overrides(timezone="UTC"))
    for at in week():
        for topic, payload in maker(at):
            with suppress(Skipped):
                data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
                reader.add_message(topic, data, at.time)
        if maker is esphome or at.n % 36 == 35:  # only bare values need their time of arrival
            yield from ((batch, at.time) for batch in reader.take())
    assert reader.n_bad_values == 0


@pytest.mark.parametrize("maker", WATCHED)
def test_only_what_is_measured_is_watched(maker):
    watched = {}
    for batch, _ in batches(maker):
        assert (
            np.isnan(batch.times).all()
            if maker is esphome
            else not (batch.times % PERIOD >= 1).any()
        )
        for device, record in zip(batch.devices, batch.records(), strict=True):
            watched.setdefault(device, set()).update(record)
    assert watched == {device: set(names) for device, names in WATCHED[maker].items()}


@pytest.mark.parametrize("maker", WATCHED)
def test_a_week_gives_the_one_right_incident(maker):
    pipeline = Pipeline()
    for batch, now in batches(maker):
        pipeline.feed(batch, now)
    device, (reading, *_) = next(iter(WATCHED[maker].items()))
    found = [
        (one.device, [reason.column for reason in one.reasons[:1]]) for one in pipeline.incidents()
    ]
    assert found == [(device, [reading])]
    assert abs(pipeline.incidents()[0].start - FAULT[0]) <= 3600
