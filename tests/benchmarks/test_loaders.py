"""Each loader, on made-up files laid out as the data set is published, and as it is repacked."""

import gzip
import json

import numpy as np
import pytest

from benchmarks import datasets, recordings


@pytest.fixture
def write(tmp_path):
    def write(name, *lines):
        path, text = tmp_path / name, "\n".join(lines).encode() + b"\n"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
        return path

    return write


@pytest.mark.parametrize(
    "names",
    [
        ("benign_traffic.csv", "gafgyt_attacks/scan.csv", "mirai_attacks/scan.csv"),
        ("benign.csv.gz", "gafgyt_scan.csv.gz", "mirai_scan.csv.gz"),
    ],
)
def test_nbaiot_takes_classes_from_file_names(names, write, tmp_path):
    write("nbaiot/demonstrate_structure.csv", "weight,mean")
    write("nbaiot/Bell/mirai_attacks.rar", "packed")
    for device in "Bell", "Camera":
        for number, name in enumerate(names):
            write(f"nbaiot/{device}/{name}", "weight,mean", f"{number},60")
    found = datasets.nbaiot(tmp_path)
    assert list(datasets.nbaiot_devices(tmp_path)) == ["Bell", "Camera"]
    assert found.classes.tolist() == ["normal", "gafgyt_scan", "mirai_scan"] * 2
    assert found.readings.to_dict("list") == {"weight": [0, 1, 2] * 2, "mean": [60] * 6}


def test_nbaiot_samples_long_files_throughout(write, tmp_path):
    limit = datasets.NBAIOT_FILE_ROWS
    write("nbaiot/Bell/benign_traffic.csv", "weight", *map(str, range(3 * limit)))
    write("nbaiot/Bell/mirai_attacks/ack.csv", "weight", "0")
    weights = datasets.nbaiot(tmp_path).readings["weight"]
    assert len(weights) == limit + 1
    assert weights.max() > 2 * limit


def test_nbaiot_says_when_the_attacks_are_still_packed(write, tmp_path):
    write("nbaiot/Bell/benign_traffic.csv", "weight", "1")
    with pytest.raises(FileNotFoundError, match="unpack"):
        datasets.nbaiot(tmp_path)


@pytest.mark.parametrize(
    "name", ["Training and Testing Sets/UNSW_NB15_testing-set.csv", "UNSW_NB15_testing-set.csv.gz"]
)
def test_unsw_loses_its_id_and_labels(name, write, tmp_path):
    write("unsw-nb15/UNSW_NB15_training-set.csv", "other")
    write(f"unsw-nb15/{name}", "\ufeffid,proto,attack_cat,label", "1,udp,Normal,0", "2,tcp,DoS,1")
    found = datasets.unsw_nb15(tmp_path)
    assert found.readings.to_dict("list") == {"proto": ["udp", "tcp"]}
    assert found.classes.tolist() == ["normal", "dos"]


@pytest.mark.parametrize("ending", [".gz", "_corrected"])
@pytest.mark.parametrize("beside", ["kddcup.names", "columns.txt", "nothing"])
def test_kdd_needs_no_column_file_and_loses_its_duplicates(ending, beside, write, tmp_path):
    row = "0,tcp,http,SF" + ",1" * 37
    write(f"kddcup99/{beside}", "back,normal.", "duration: continuous.")
    write(f"kddcup99/kddcup.data_10_percent{ending}", *[f"{row},normal."] * 2, f"{row},back.")
    found = datasets.kdd99(tmp_path)
    assert found.readings.shape == (2, 41)
    assert found.readings["service"].tolist() == ["http", "http"]
    assert found.classes.tolist() == ["normal", "back"]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("WSN-DS.csv", " id, Time, who CH, send_code ,Expaned Energy,Attack type"),
        ("WSN-DS.csv.gz", "id,Time,who_CH,send_code,Expaned_Energy,Attack_type"),
    ],
)
def test_wsn_ds_gets_tidy_names(name, header, write, tmp_path):
    write(f"wsn-ds/{name}", header, "1,50,1,0,2.5,Normal", "2,50,1,4,0.5,TDMA")
    found = datasets.wsn_ds(tmp_path)
    assert found.readings.to_dict("list") == {"send_code": [0, 4], "Expaned_Energy": [2.5, 0.5]}
    assert found.classes.tolist() == ["normal", "tdma"]


@pytest.mark.parametrize("folder", ["adbench/ADBench/adbench/datasets/Classical", "adbench"])
def test_adbench_leaves_out_wide_sets(folder, tmp_path):
    (tmp_path / folder).mkdir(parents=True)
    for name, width in ("1_narrow", 200), ("2_wide", 201):
        np.savez(tmp_path / folder / name, X=np.ones((2, width)), y=[0, 1])
    [(name, found)] = datasets.adbench(tmp_path)
    assert (name, found.classes.tolist()) == ("1_narrow", ["normal", "anomaly"])


@pytest.mark.parametrize("folder", ["skab/SKAB/data", "skab"])
def test_skab_reads_the_labelled_runs(folder, write, tmp_path):
    write(f"{folder}/anomaly-free/anomaly-free.csv", "datetime;Current", "2020-01-01;1")
    rows = [f"2020-01-01;{n};{float(n > 400)};0.0" for n in range(402)]
    write(f"{folder}/valve1/0.csv", "datetime;Current;anomaly;changepoint", *rows)
    [run] = recordings.skab(tmp_path)
    assert (run.test.to_numpy().tolist(), run.is_fault.tolist()) == ([[400], [401]], [False, True])
    assert str(run.test.index[0]) == "2020-01-01 00:00:00"


def test_wsd_is_cut_in_half_and_needs_a_fault_to_find(write, tmp_path):
    write("wsd/1.csv", "timestamp,value,label", "0,1,1", "60,2,0", "120,3,0", "180,4,0")
    write("wsd/2.csv.gz", "timestamp,value,label", "0,1,0", "60,2,0", "120,3,0", "180,4,1")
    [run] = recordings.wsd(tmp_path)
    assert (run.test.index.minute.tolist(), run.is_fault.tolist()) == ([2, 3], [False, True])


def test_batadal_takes_its_attacks_from_their_times(write, tmp_path):
    write("batadal/BATADAL_dataset03.csv", "DATETIME,L_T1,ATT_FLAG", "06/01/14 00,0.5,0")
    rows = [f"04/07/16 0{hour}, 2.44, -999" for hour in range(4)]
    write("batadal/BATADAL_dataset04.csv", "DATETIME, L_T1, ATT_FLAG", *rows)
    write("batadal/attacks04.csv", "first,last", "2016-07-04 01:00,2016-07-04 02:00")
    *_, run = recordings.batadal(tmp_path)
    assert list(run.history) == list(run.test) == ["L_T1"]
    assert run.is_fault.tolist() == [False, True, True, False]


def test_smd_is_the_same_from_text_and_from_an_archive(write, tmp_path):
    parts = {"train": ["1,2", "3,4"], "test": ["5,6", "7,8"], "test_label": ["0", "1"]}
    for part, lines in (parts | {"interpretation_label": ["1-2:1"]}).items():
        write(f"smd/ServerMachineDataset/{part}/machine-1-1.txt", *lines)
    arrays = {part: np.loadtxt(lines, delimiter=",") for part, lines in parts.items()}
    np.savez(tmp_path / "smd/machine-1-2", **arrays)
    found = [
        [np.asarray(p).tolist() for p in vars(run).values()] for run in recordings.smd(tmp_path)
    ]
    assert found == [[[[1, 2], [3, 4]], [[5, 6], [7, 8]], [False, True]]] * 2


def test_motes_with_events_are_the_same_from_text_and_from_csv(write, tmp_path):
    table = ["reading,mote_id,indoor,humidity,temperature,label"]
    for mote in 1, 2:
        labels = list(enumerate([0] * 1501 + [int(mote == 2)]))
        table += [f"{n},{mote},1,45.5,{n},{label}" for n, label in labels]
        write(
            f"suthaharan-wsn/SingleHopLabelledReadings/singlehop-indoor-moteid{mote}-data.txt",
            "Reading# Mote-ID Humidity Temperature Label",
            *(f"{n}\t{mote}\t45.5\t{n}\t{label}" for n, label in labels),
        )
    write("suthaharan-wsn/single-hop/data.csv", *table)
    found = [
        (run.test.to_numpy().tolist(), run.is_fault.tolist()) for run in recordings.motes(tmp_path)
    ]
    assert found == [([[45.5, 1500], [45.5, 1501]], [False, True])] * 2


@pytest.mark.parametrize(("top", "series"), [("nab/NAB", "nab/NAB/data"), ("nab", "nab")])
def test_nab_pairs_the_series_that_are_there_with_their_windows(top, series, write, tmp_path):
    window = ["1970-01-01 00:01:00.000000", "1970-01-01 00:02:00.000000"]
    labels = {"realTraffic/speed.csv": [window], "realTweets/absent.csv": []}
    write(f"{top}/labels/combined_windows.json", json.dumps(labels))
    write(f"{top}/results/null/realTraffic/null_speed.csv", "timestamp,value,anomaly_score")
    path = write(f"{series}/realTraffic/speed.csv", "timestamp,value")
    assert [(p, w.tolist()) for p, w in recordings.nab(tmp_path)] == [(path, [[60, 120]])]


@pytest.mark.parametrize(
    "name",
    [
        "iot23/IoTScenarios/CTU-IoT-Malware-Capture-34-1/bro/conn.log.labeled",
        "formats/zeek/iot23-34-1.conn.log.labeled",
    ],
)
def test_iot23_is_found_among_other_captures(name, write, tmp_path):
    write("iot23/IoTScenarios/CTU-IoT-Malware-Capture-1-1/bro/conn.log.labeled", "#")
    path = write(name, "#")
    assert recordings.iot23(tmp_path) == path


def test_a_missing_set_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no WSN-DS\.csv\* under .*wsn-ds"):
        datasets.wsn_ds(tmp_path)
