import pytest

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.fleet import Fleet


@pytest.fixture
def fleet(tmp_path):
    """Three gateways, with their bundles beside the server's folder."""
    made = Fleet.create(tmp_path / "fleet", Address("127.0.0.1", 9443))
    for name, position in {"a": (52.0, 4.0), "b": None, "c": None}.items():
        made.add(name, position, tmp_path / f"{name}.bundle")
    return made
