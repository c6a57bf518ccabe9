import gzip

import pytest

from fedgrav.sources import Overrides, gateways, read_gateways


def write(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return root


def test_file_names_are_the_classes_beside_a_normal_file(tmp_path):
    files = {
        "door/benign_traffic.csv.gz": "a,b\n1,x\n",
        "door/scan.csv": "b,a\ny,2\n",
        "door/README.md": "Notes",
        "lamp/0.csv": "a\n3\n",
        "lamp/1.csv": "a\n4\n",
    }
    fleet = read_gateways(write(tmp_path, files))
    door, lamp = fleet.batches["door"], fleet.batches["lamp"]
    assert door.readings.to_dict("list") == {"a": [1, 2], "b": ["x", "y"]}
    assert (list(door.labels), lamp.labels, fleet.timed) == (["normal", "scan"], None, False)


def test_each_file_of_a_folder_is_a_gateway(tmp_path):
    text = "time,a\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n"
    fleet = read_gateways(write(tmp_path, {"gw10.csv": text, "gw2.csv": text + "cut\n"}))
    assert (list(fleet.batches), fleet.timed) == (["gw2", "gw10"], True)
    assert fleet.problems[0].endswith("gw2.csv: 1 bad line skipped (line 5: 1 cell instead of 2)")


def test_a_column_names_the_gateways(tmp_path):
    write(tmp_path, {"all.csv": "zone,device,a\n7,p,1\n8,q,2\n7,r,3\n,s,4\n"})
    fleet = read_gateways(tmp_path / "all.csv", Overrides(node="zone"))
    assert fleet.batches["7"].readings.to_dict("list") == {"a": [1, 3]}
    assert list(fleet.batches["7"].devices) == ["p", "r"]
    assert fleet.problems == ["1 row passed over: no gateway is named"]


def test_too_many_gateways_and_none_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="holds no rows"):
        read_gateways(tmp_path)
    monkeypatch.setattr(gateways, "MAX_GATEWAYS", 1)
    with pytest.raises(ValueError, match="2 gateways are more than the limit"):
        read_gateways(write(tmp_path, {"a.csv": "n,a\nx,1\ny,2\n"}), Overrides(node="n"))
