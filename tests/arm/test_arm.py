"""fedgrav on 64-bit ARM, under qemu-user. `make test-arm` makes the Python for it."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.rig import FEDGRAV, Gateway, until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ARM_PYTHON = ROOT / ".venv/arm64/python"
ARM_FEDGRAV = [str(ARM_PYTHON), *FEDGRAV[1:]]
CORE = "numerics", "features", "gravity", "incremental", "storage", "streams/test_kernels.py"
CORE += ("test_compiling.py",)
PATIENCE = 3_600  # seconds; to compile the kernels under emulation takes many minutes


@pytest.fixture(autouse=True)
def arm():
    if not ARM_PYTHON.exists():
        pytest.skip("run `make test-arm`")
    machine = [ARM_PYTHON, "-c", "import platform; print(platform.machine())"]
    assert subprocess.check_output(machine, text=True).strip() == "aarch64"


def assert_alike(found, expected):
    """The same incidents, rows and readings at fault. Sums in another order may move a score."""
    keys = "id", "kind", "device", "first_line", "last_line", "severity", "open"
    assert len(found) == len(expected) >= 2
    for one, other in zip(found, expected, strict=True):
        assert [one[key] for key in keys] == [other[key] for key in keys]
        assert [r["column"] for r in one["reasons"]] == [r["column"] for r in other["reasons"]]
        assert one["score"] == pytest.approx(other["score"], abs=0.01)


def test_detect_finds_what_it_does_here(samples):
    def incidents(fedgrav, out):
        command = [*fedgrav, "detect", "freezers.csv", "--out", out]
        subprocess.run(command, check=True, timeout=PATIENCE)
        return list(map(json.loads, Path(out, "incidents.jsonl").read_text().splitlines()))

    assert_alike(incidents(ARM_FEDGRAV, "arm"), incidents(FEDGRAV, "here"))


def test_a_gateway_finds_what_it_does_here_and_goes_on_from_a_state_made_here(samples, tmp_path):
    header, *lines = Path("freezers.csv").read_text().splitlines(keepends=True)

    def watch(fedgrav, name, n_rows):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        with (folder / "rows.csv").open("a") as file:
            file.write("".join([header, *lines[:n_rows]])[file.tell() :])
        gateway = Gateway(folder, "--follow", folder / "rows.csv", fedgrav=fedgrav)
        try:
            gateway.start(wait=False)
            until(lambda: gateway.view.status()["rows"] == n_rows, PATIENCE, every=1)
        finally:
            assert gateway.stop() == 0, gateway.log
        # Silences go by the wall clock, which an emulated gateway feels otherwise.
        found = sorted(gateway.view.incidents(), key=lambda one: one["first_line"])
        return [one | {"id": 0} for one in found if one["kind"] == "anomaly"]

    expected = watch(FEDGRAV, "here", len(lines))
    watch(FEDGRAV, "moved", len(lines) // 4)
    for name in "arm", "moved":
        assert_alike(watch(ARM_FEDGRAV, name, len(lines)), expected)


def test_the_cores_tests_pass():
    tests = [f"tests/{part}" for part in CORE]
    subprocess.run(
        [ARM_PYTHON, "-m", "pytest", "-q", *tests], cwd=ROOT, check=True, timeout=PATIENCE
    )
