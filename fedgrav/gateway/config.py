"""A gateway's options, and their checks."""

import os
import re
import socket
from itertools import combinations, zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)

from fedgrav.pipeline.settings import MAX_DEVICES, Settings
from fedgrav.sources.schema.overrides import Overrides
from fedgrav.streams.signals import parse_overrules

DEFAULT_METRICS = "127.0.0.1:9464"
NONE = "none"
SHARED = re.compile(r"^\$share/[^/]+/")  # what makes a subscription a shared one


def _like(pattern: str, advice: str) -> AfterValidator:
    """Checks a value without quoting it, since it may hold a secret."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


def _check_window(window: str | int) -> str:
    return Settings(window=str(window)).window


def _check_kinds(texts: list[str]) -> list[str]:
    parse_overrules(texts)
    return texts


def _check_networks(texts: list[str]) -> list[str]:
    Settings(inside=tuple(texts))
    return texts


def _check_zone(name: str) -> str:
    Overrides(timezone=name)
    return name


_FILTER = r"(?=.)(([^+#/\0]*|\+)/)*([^+#/\0]*|\+|#)"
_PORT = r"([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_BROKER = rf"mqtts?://([\w-]+(\.[\w-]+)*|\[[\da-fA-F:]+\])(:{_PORT})?/?"
_WEB = r"https?://[^\s/]+\S*"
Filter = Annotated[str, _like(_FILTER, "+ must fill a level of a topic, and # the last one")]
Topic = Annotated[str, _like(r"[^+#\0]+", "it must be one topic, with no + or #")]
Address = Annotated[str, _like(rf"{NONE}|\S+:{_PORT}", 'write it as HOST:PORT, or "none"')]
BrokerAddress = Annotated[
    str,
    _like("[^@]*", "give the user as mqtt.user, and the password as mqtt.password_file"),
    _like(_BROKER, "write it as mqtt://HOST:PORT, or as mqtts://HOST:PORT for TLS"),
]
WebAddress = Annotated[str, _like(_WEB, "it must start with http:// or https://")]
Severity = Literal["notice", "low", "medium", "high"]
Name = Annotated[str, _like(r"[\w .-]{1,64}", "use 1 to 64 letters, digits or dashes")]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _Output(_Section):
    min_severity: Severity = "notice"


class Mqtt(_Output):
    url: BrokerAddress
    topics: list[Filter] = []
    incidents_topic: Topic = "fedgrav/incidents"
    user: str | None = None
    password_file: FilePath | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.url.startswith("mqtts"):
            raise ValueError("certificates need a url that starts with mqtts://")
        for one, other in combinations(self.topics, 2):
            if _overlap(SHARED.sub("", one), SHARED.sub("", other)):
                raise ValueError(
                    f"the topics {one} and {other} overlap, so readings would come twice"
                )
        if self.password() and not self.user:
            raise ValueError("a password needs a user")
        return self

    def password(self) -> SecretStr | None:
        return _secret(self.password_file, "FEDGRAV_MQTT_PASSWORD")


class Webhook(_Output):
    url: WebAddress | None = Field(default=None, repr=False)
    url_file: FilePath | None = None
    token_file: FilePath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (address := self.address()) and not re.fullmatch(_WEB, address.get_secret_value()):
            raise ValueError("its address must start with http:// or https://")
        return self

    def address(self) -> SecretStr | None:
        return SecretStr(self.url) if self.url else _secret(self.url_file, "FEDGRAV_WEBHOOK_URL")

    def token(self) -> SecretStr | None:
        return _secret(self.token_file, "FEDGRAV_WEBHOOK_TOKEN")


class Alert(_Output):
    """A service that Apprise reaches."""

    url: SecretStr | None = None
    url_file: FilePath | None = None
    name: Name | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.url) == bool(self.url_file):
            raise ValueError("give each alert either a url or a url_file")
        return self

    def address(self) -> SecretStr:
        return self.url or SecretStr(self.url_file.read_text().strip() if self.url_file else "")


class Ecs(_Output):
    file: Path


class Config(_Section):
    """clients/gateway.toml explains each key."""

    state: Path
    site: Name = Field(default_factory=socket.gethostname)
    follow: list[Path] = []
    interface: list[str] = []
    join: FilePath | None = None
    time: str | None = None
    device: str | None = None
    ignore: list[str] = []
    watch: list[str] = []
    kind: Annotated[list[str], AfterValidator(_check_kinds)] = []
    timezone: Annotated[str, AfterValidator(_check_zone)] | None = None
    inside: Annotated[list[str], AfterValidator(_check_networks)] = []
    false_alarm_rate: float = Field(0.001, gt=0, le=0.5)
    window: Annotated[str | int, AfterValidator(_check_window)] = "auto"
    max_devices: int = Field(MAX_DEVICES, ge=1)
    memory: int = Field(1000, ge=600)  # MB
    metrics: Address = DEFAULT_METRICS
    profiles: dict[Filter, Name] = {}
    mqtt: Mqtt | None = None
    webhook: Webhook = Field(default_factory=Webhook)
    alerts: list[Alert] = []
    ecs: Ecs | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for path in filter(Path.is_dir, self.follow):
            if not any((path / name).exists() for name in ("current", "conn.log")):
                raise ValueError(f"follow: {path} is a folder, and not Zeek's; name a file in it")
        if self.mqtt and not (self.mqtt.topics or self.follow or self.interface):
            raise ValueError("name what to watch with --topic or mqtt.topics, such as 'plant/#'")
        return self

    @property
    def overrides(self) -> Overrides:
        return Overrides(
            self.time, self.device, ignore=self.ignore, watch=self.watch, timezone=self.timezone
        )

    @property
    def settings(self) -> Settings:
        return Settings(
            self.false_alarm_rate,
            str(self.window),
            max_devices=self.max_devices,
            profiles=tuple(self.profiles.items()),
            timezone=self.timezone or "",
            kinds=parse_overrules(self.kind),
            inside=tuple(self.inside),
        )


def check(options: dict[str, Any], file: Path | None) -> Config:
    """Raises ValueError, naming the key and the file that the options came from."""
    try:
        return Config.model_validate(options)
    except ValidationError as errors:
        first = errors.errors()[0]
        key = ".".join(
            part for part in first["loc"][:3] if isinstance(part, str) and part != "[key]"
        )
        causes = {"extra_forbidden": "there is no such option", "missing": "it is required"}
        causes["path_not_file"] = f"{first['input']} is no file; check the path"
        cause = causes.get(first["type"]) or first["msg"].removeprefix("Value error, ")
        raise ValueError(": ".join(filter(None, [str(file or ""), key, cause]))) from None


def _overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters."""
    for levels in zip_longest(one.split("/"), other.split("/")):
        if "#" in levels:
            return True
        if None in levels or not ("+" in levels or levels[0] == levels[1]):
            return False
    return True


def _secret(file: Path | None, variable: str) -> SecretStr | None:
    value = file.read_text().strip() if file else os.environ.get(variable)
    return SecretStr(value) if value else None
