from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Readings(_message.Message):
    __slots__ = ("readings",)
    READINGS_FIELD_NUMBER: _ClassVar[int]
    readings: _containers.RepeatedCompositeFieldContainer[Reading]
    def __init__(self, readings: _Optional[_Iterable[_Union[Reading, _Mapping]]] = ...) -> None: ...

class Verdicts(_message.Message):
    __slots__ = ("verdicts",)
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    verdicts: _containers.RepeatedCompositeFieldContainer[Verdict]
    def __init__(self, verdicts: _Optional[_Iterable[_Union[Verdict, _Mapping]]] = ...) -> None: ...

class Reading(_message.Message):
    __slots__ = ("device", "time", "numbers", "text")
    class NumbersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class TextEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    device: str
    time: float
    numbers: _containers.ScalarMap[str, float]
    text: _containers.ScalarMap[str, str]
    def __init__(self, device: _Optional[str] = ..., time: _Optional[float] = ..., numbers: _Optional[_Mapping[str, float]] = ..., text: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("band", "score", "cause")
    class Band(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        BAND_UNSPECIFIED: _ClassVar[Verdict.Band]
        WARMING_UP: _ClassVar[Verdict.Band]
        NORMAL: _ClassVar[Verdict.Band]
        REVIEW: _ClassVar[Verdict.Band]
        ANOMALY: _ClassVar[Verdict.Band]
        REFUSED: _ClassVar[Verdict.Band]
    BAND_UNSPECIFIED: Verdict.Band
    WARMING_UP: Verdict.Band
    NORMAL: Verdict.Band
    REVIEW: Verdict.Band
    ANOMALY: Verdict.Band
    REFUSED: Verdict.Band
    BAND_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    band: Verdict.Band
    score: float
    cause: str
    def __init__(self, band: _Optional[_Union[Verdict.Band, str]] = ..., score: _Optional[float] = ..., cause: _Optional[str] = ...) -> None: ...

class Document(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: str
    def __init__(self, json: _Optional[str] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class IncidentsRequest(_message.Message):
    __slots__ = ("limit", "only_open")
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ONLY_OPEN_FIELD_NUMBER: _ClassVar[int]
    limit: int
    only_open: bool
    def __init__(self, limit: _Optional[int] = ..., only_open: _Optional[bool] = ...) -> None: ...

class DeviceRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class LabelRequest(_message.Message):
    __slots__ = ("incident", "attack", "by")
    INCIDENT_FIELD_NUMBER: _ClassVar[int]
    ATTACK_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    incident: int
    attack: str
    by: str
    def __init__(self, incident: _Optional[int] = ..., attack: _Optional[str] = ..., by: _Optional[str] = ...) -> None: ...

class AcceptRequest(_message.Message):
    __slots__ = ("incident", "by")
    INCIDENT_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    incident: int
    by: str
    def __init__(self, incident: _Optional[int] = ..., by: _Optional[str] = ...) -> None: ...

class DecisionRequest(_message.Message):
    __slots__ = ("incident", "by")
    INCIDENT_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    incident: int
    by: str
    def __init__(self, incident: _Optional[int] = ..., by: _Optional[str] = ...) -> None: ...
