import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.bundle import Bundle
from fedgrav.deploy.settings import TEMPLATE, Settings


def test_all_that_enrolment_writes_is_its_owners_alone(fedgrav, tmp_path):
    fedgrav("fleet", "init", "--address", "hub.example.org")
    fedgrav("fleet", "add", "plant-7", "--position", "-33.9,18.4")

    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
    bundle = Bundle.read(tmp_path / "plant-7.bundle")
    assert (bundle.name, bundle.server) == ("plant-7", "hub.example.org:9443")
    assert (tmp_path / "fleet/ca.key").read_text() not in (tmp_path / "plant-7.bundle").read_text()
    assert bundle.private_key not in repr(bundle)


def test_a_gateway_that_is_added_again_gets_another_key(fleet, tmp_path):
    before = fleet.enrolled()
    fleet.remove("a")
    assert list(fleet.enrolled()) == ["b", "c"]
    fleet.add("a", None, tmp_path / "again.bundle")

    assert before["a"].position == (52, 4)
    assert fleet.enrolled()["a"].public_key != before["a"].public_key


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fleet init", "already holds a fleet"),
        ("fleet init --state .", "not empty"),
        ("fleet init --state new --address https://hub", "no address"),
        ("fleet init --state new --address 9443", "no address"),
        ("fleet add a", "already enrolled"),
        ("fleet add ../d", "cannot name a gateway"),
        ("fleet add d --position 91,0", "latitude"),
        ("fleet add d --position nan,0", "latitude"),
        ("fleet add d --position north", "--position"),
        ("fleet add d --bundle a.bundle", "exists already"),
        ("fleet remove d", "no gateway is enrolled as d"),
        ("server --state nowhere", "fedgrav fleet init"),
        ("gateway --state site --join fleet/ca.crt", "fedgrav fleet add"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(fedgrav, fleet, arguments, cause):
    before = fleet.enrolled(), fleet.authority.read_text()
    status, _, complaint = fedgrav(*arguments.split())

    assert status and cause in complaint and complaint.count("\n") == 1
    assert (fleet.enrolled(), fleet.authority.read_text()) == before


@pytest.mark.parametrize(
    "line", ["quorum = 2", "round_seconds = 1", 'round_seconds = "5"', "listen = 'a b'", "port = 1"]
)
def test_a_bad_setting_is_named(fleet, line):
    fleet.config.write_text(fleet.config.read_text() + line)
    with pytest.raises(ValueError, match=f"server.toml: {line.split()[0]}: "):
        fleet.settings()


def test_the_sample_settings_are_those_that_init_writes_and_show_the_defaults(fleet, pytestconfig):
    sample = (pytestconfig.rootpath / "server/server.toml").read_text()
    assert sample == TEMPLATE.format(address="hub.example.org:9443")
    for key in "round_seconds", "quorum", "metrics":
        sample = sample.replace(f"# {key} =", f"{key} =")
    fleet.config.write_text(sample)
    assert fleet.settings() == Settings("hub.example.org:9443")


def test_an_address_with_no_port_gets_the_one_that_its_setting_implies():
    settings = Settings("hub:443", listen="10.0.0.1", metrics="localhost")
    assert (settings.listen_address, settings.metrics_address) == (
        ("10.0.0.1", 443),
        ("localhost", 9465),
    )


def test_a_missing_setting_is_named(fleet):
    fleet.config.write_text("quorum = 1")
    with pytest.raises(ValueError, match="address: it is required"):
        fleet.settings()


@given(st.ip_addresses(), st.integers(1, 65535))
def test_an_address_reads_back(host, port):
    address = Address(str(host), port)
    assert Address.parse(str(address)) == address


def test_the_supernode_imports_nothing_heavy():
    heavy = "{'numba', 'sklearn', 'pandas', 'scipy'} & set(sys.modules)"
    code = f"import sys, fedgrav.deploy.relay; print(*{heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
