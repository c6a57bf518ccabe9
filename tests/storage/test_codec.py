import subprocess
import sys
import zlib
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fedgrav.storage import codec


@dataclass
class Sample:
    name: str
    sizes: dict[str, list[int]]
    values: np.ndarray | None
    pair: tuple[float, bool]


some_arrays = arrays(st.sampled_from(["f2", "f8", "u2", "i8", "?"]), array_shapes(min_side=0))
samples = st.builds(
    Sample,
    st.text(),
    st.dictionaries(st.text(), st.lists(st.integers())),
    st.none() | some_arrays,
    st.tuples(st.floats(allow_nan=False), st.booleans()),
)


def packed(document):
    body = len(document).to_bytes(4, "little") + document.encode()
    return b"fedgrav Sample 1\n" + zlib.compress(body)


@given(samples)
def test_a_record_comes_back_as_it_went(sample):
    back = codec.decode(codec.encode(sample), Sample)
    assert (back.name, back.sizes, back.pair) == (sample.name, sample.sizes, sample.pair)
    np.testing.assert_array_equal(back.values, sample.values, strict=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x80\x04pickle", "not a fedgrav Sample"),
        (b"fedgrav Sample 2\n", "from a newer fedgrav: it has format 2"),
        (packed('{"name":1}'), "int where str belongs"),
        (packed('{"name":"","sizes":{},"values":["|O",[1],0]}'), "unknown type"),
        (packed('{"name":"","sizes":{},"values":["<f8",[99999999999],0]}'), "damaged"),
        (packed("[" * 100_000), "damaged"),
        (packed(" " * 2_000_000), "unpacks to over"),
    ],
    ids=range(7),
)
def test_bad_bytes_are_refused_with_the_cause(data, message):
    with pytest.raises(ValueError, match=message):
        codec.decode(data, Sample, max_bytes=1_000_000)


def test_a_field_that_was_added_with_a_default_needs_no_new_version():
    @codec.versioned("Sample")
    @dataclass
    class Later:
        name: str
        unit: str = "bar"

    assert codec.decode(packed('{"name":"pump"}'), Later) == Later("pump", "bar")


def test_a_working_class_is_stored_as_its_record_says():
    @dataclass
    class CounterRecord:
        counts: dict[tuple[str, int], int]

    @codec.stored_as(CounterRecord)
    @dataclass
    class Counter:
        counts: dict
        cache: object = None

    back = codec.decode(codec.encode(Counter({("pump", 1): 2}, cache=object())), Counter)
    assert back == Counter({("pump", 1): 2})


def test_what_is_derived_is_dropped_once_its_layout_has_changed():
    def holder(*fields):
        fitted = make_dataclass("Fitted", [(name, int) for name in fields])
        return fitted, make_dataclass("Holder", [("fitted", codec.Derived[fitted])])

    fitted, first = holder("size")
    data = codec.encode(first(fitted(3)))
    assert codec.decode(data, first).fitted == fitted(3)
    assert codec.decode(data, holder("width")[1]).fitted is None


def test_migrations_run_in_turn_and_see_arrays():
    migrations = {
        1: lambda old: {"total": float(old["values"].sum())},
        2: lambda old: {"half": old["total"] / 2},
    }

    @codec.versioned("Sample", 3, migrations)
    @dataclass
    class Later:
        half: float

    first = codec.encode(Sample("", {}, np.arange(4.0), (0.0, True)))
    assert codec.decode(first, Later) == Later(3.0)
    assert codec.decode(codec.encode(Later(5.0)), Later) == Later(5.0)


@pytest.mark.parametrize(("version", "maker"), [(1, "an older"), (3, "a newer")])
def test_another_version_is_refused_by_name_and_is_no_damage(version, maker, tmp_path):
    @codec.versioned("Message", 2)
    @dataclass
    class Message:
        text: str

    (path := tmp_path / "message").write_bytes(f"fedgrav Message {version}\n".encode())
    with pytest.raises(codec.VersionError, match=f"message is from {maker} fedgrav"):
        codec.read(path, Message)


def test_the_relay_imports_nothing_heavy():
    code = (
        "import sys, fedgrav.federation.flower.client, fedgrav.federation.messages.fleet_model;"
        "print({'numba', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
