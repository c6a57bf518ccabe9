import json
import shutil
from pathlib import Path

from fedgrav.sources import Overrides, concatenate
from fedgrav.sources.follow import Bookmark, Follower
from fedgrav.sources.limits import MAX_COLUMNS
from fedgrav.storage import codec

STORED = Path(__file__).parents[1] / "stored/1"


def follow(path, text, stored=None, **overrides):
    """Appends the text, and gives the new rows and the bookmark after them."""
    with path.open("a") as file:
        file.write(text)
    follower = Follower(path, Overrides(**overrides), stored and codec.decode(stored, Bookmark))
    batches = [part.batch for part in iter(follower.read, None) if part.batch is not None]
    follower.close()
    return concatenate(batches), codec.encode(follower.bookmark)


def test_a_bookmark_of_version_1_keeps_its_place_and_its_spellings(tmp_path):
    path = shutil.copy(STORED / "followed.csv", tmp_path / "followed.csv")
    stored = (STORED / "followed.bookmark").read_bytes()
    rows, _ = follow(path, '01/04/2024,00:00:00,a,"1,250 °C",7,3\n', stored)
    assert rows.records() == [{"temp": 1.25, "mode": "7", "spare": 3}]
    assert (rows.lines.tolist(), rows.times.tolist()) == ([4], [1711929600])


def test_what_is_ignored_or_watched_is_never_stored(tmp_path):
    path, row = tmp_path / "log.csv", "1.5,2.5,-60\n"
    rows, stored = follow(path, "bar,spare,rssi\n" + row, ignore=["spare"], watch=["rssi"])
    assert list(rows.readings) == ["bar", "rssi"]
    rows, stored = follow(path, row, stored)
    assert list(rows.readings) == ["bar", "spare"]
    assert list(follow(path, row, stored, ignore=["b*"])[0].readings) == ["spare"]


def test_a_line_that_cannot_be_converted_holds_up_no_other(tmp_path):
    path, line = tmp_path / "log.json", '{"bar": 1.5}\n'
    _, stored = follow(path, line)
    wide = json.dumps({f"k{n}": 1 for n in range(MAX_COLUMNS)}) + "\n"
    rows, _ = follow(path, line * 5 + wide + line * 5, stored)
    assert (len(rows), [row.line for row in rows.unread]) == (10, [7])
