import re
import tomllib
from pathlib import Path

import pytest

from fedgrav.gateway.config import Alert, Config, Ecs, Mqtt, Webhook, check
from fedgrav.gateway.startup import gather

SAMPLE = Path(__file__).parents[2] / "clients" / "gateway.toml"
BROKER = 'state = "s"\n[mqtt]\nurl = "mqtt://h"\n'


def load(file, given):
    return check(gather(file, given), file)


def test_the_sample_loads_and_shows_every_option():
    assert load(SAMPLE, {}).mqtt.topics == ["plant/#"]
    options = tomllib.loads(re.sub(r"(?m)^# (\S+ = |\[)", r"\1", SAMPLE.read_text()))
    assert options.keys() >= Config.model_fields.keys()
    assert options["mqtt"].keys() == Mqtt.model_fields.keys()
    assert options["webhook"].keys() == Webhook.model_fields.keys()
    assert options["alerts"][0].keys() == Alert.model_fields.keys()
    assert options["ecs"].keys() == Ecs.model_fields.keys()


def test_the_command_line_wins():
    config = load(SAMPLE, {"mqtt.topics": ["a/#"], "mqtt.url": None, "state": Path("here")})
    assert (config.mqtt.topics, config.state) == (["a/#"], Path("here"))
    assert config.mqtt.url == "mqtt://127.0.0.1:1883"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "state: it is required"),
        ("state = ", "line 1|end of document"),
        ('state = "s"\nfalse_alarm_rate = 2', "false_alarm_rate: .* 0.5"),
        ('state = "s"\nwindow = 3', "window: a window must be 8"),
        ('state = "s"\nmetrics = "h:99999"', "metrics: write it as HOST:PORT"),
        ('state = "s"\n[profiles]\n"a#" = "x"', "profiles.a#: "),
        ('state = "s"\n[webhook]\nurl = "hunter2"', "webhook.url: it must start with http"),
        ('state = "s"\n[mqtt]\nurl = "mqtt://me:hunter2@h"', "mqtt.url: .*mqtt.password_file"),
        ('state = "s"\n[mqtt]\nurl = "mqtt://me:hunter2"', "mqtt.url: write it as"),
        (BROKER, "name what to watch with --topic"),
        (BROKER + 'password = "hunter2"', "mqtt.password: there is no such option"),
        (BROKER + 'topics = ["a/#/b"]', "mqtt.topics: "),
        (BROKER + 'topics = ["a/+/c", "b/#", "a/b/#"]', r"mqtt: .*a/\+/c and a/b/# overlap"),
        (BROKER + 'topics = ["$share/g/a/#", "a/b"]', "overlap"),
        ('state = "s"\n[[alerts]]\nname = "x"', "alerts: .* either a url or a url_file"),
        ('state = "s"\n[[alerts]]\nurl = "hunter2"\nmin_severity = "bad"', "alerts.min_sev.*high"),
        (BROKER + 'password_file = "nowhere"', "mqtt.password_file: "),
    ],
)
def test_an_error_names_its_key_and_no_secret(tmp_path, text, message):
    (file := tmp_path / "gateway.toml").write_text(text)
    with pytest.raises(ValueError, match=message) as error:
        load(file, {})
    assert "hunter2" not in str(error.value) and "\n" not in str(error.value)


def test_the_false_alarm_rate_is_the_files_unless_it_is_given(fedgrav, monkeypatch):
    started = []
    monkeypatch.setattr("fedgrav.gateway.service.run", started.append)
    monkeypatch.setattr("fedgrav.cli.gateway.log_to_stderr", lambda: None)
    Path("site.toml").write_text('state = "s"\nfalse_alarm_rate = 0.01\nwindow = 16')
    fedgrav("gateway", "--config", "site.toml")
    fedgrav("gateway", "--config", "site.toml", "--false-alarm-rate", "0.001", "--window", "5min")
    chosen = [(one.false_alarm_rate, one.window) for one in started]
    assert chosen == [
        (0.01, "16"),
        (0.001, "5min"),
    ]
