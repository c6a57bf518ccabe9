import json
import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedgrav.sources import Overrides
from fedgrav.sources.follow import Bookmark, Follower
from fedgrav.sources.limits import MAX_LINE_LENGTH
from fedgrav.storage import codec


class Log:
    """Writes numbered rows, and keeps what a follower makes of them."""

    def __init__(self, folder, header="time,bar\n"):
        self.path, self.header = folder / "plant.csv", header
        self.n_rows, self.seen, self.bad, self.gaps = 0, [], 0, 0
        self._clock = count(1)
        self.path.write_text(header)
        self.follower = Follower(self.path, Overrides())

    def append(self, text):
        with self.path.open("a") as file:
            file.write(text)
        os.utime(self.path, (0, next(self._clock)))

    def write(self, n_rows=3):
        for n in range(self.n_rows, self.n_rows + n_rows):
            row = {"time": 1_700_000_000 + n, "bar": n + 0.5}
            self.append(f"{row['time']},{row['bar']}\n" if self.header else json.dumps(row) + "\n")
        self.n_rows += n_rows

    def _make_room(self):
        for number in range(len(list(self.path.parent.iterdir())) - 1, 0, -1):
            Path(f"{self.path}.{number}").rename(f"{self.path}.{number + 1}")
        return f"{self.path}.1"

    def rename(self):
        self.path.rename(self._make_room())
        self.append(self.header)
        self.write()

    def copy_and_truncate(self):
        shutil.copy2(self.path, self._make_room())
        self.path.write_text("")
        self.write()

    def restart(self):
        self.follower.close()
        bookmark = codec.decode(codec.encode(self.follower.bookmark), Bookmark)
        self.follower = Follower(self.path, Overrides(), bookmark)

    def read(self):
        while progress := self.follower.read():
            self.seen += (
                [int(bar) for bar in progress.batch.readings["bar"]] if progress.batch else []
            )
            self.bad += progress.bad_lines
            self.gaps += progress.is_gap
        return self.seen


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    log.write()
    log.read()
    yield log
    log.follower.close()


@given(
    st.sampled_from(["time,bar\n", ""]),
    st.lists(st.sampled_from(["write", "rename", "copy_and_truncate", "restart", "read"])),
)
def test_each_line_is_read_once_whatever_happens_to_the_file(header, happenings):
    with tempfile.TemporaryDirectory() as folder:
        log = Log(Path(folder), header)
        for happening in ["write", "read", *happenings, "read"]:
            getattr(log, happening)()
        log.follower.close()
    assert (log.seen, log.bad, log.gaps) == (list(range(log.n_rows)), 0, 0)


def test_a_half_written_line_waits_for_its_end(log):
    log.append("1700000003,3")
    assert log.read() == [0, 1, 2]
    log.restart()
    log.append("1.5\n")
    assert log.read() == [0, 1, 2, 31]


def test_a_writer_may_finish_in_the_file_that_was_renamed(log):
    with log.path.open("a") as writer:
        log.path.rename(f"{log.path}.1")
        log.path.touch()
        log.read()
        writer.write("1700000003,3.5\n")
    log.n_rows += 1
    log.write()
    assert log.read() == list(range(7))


def test_a_file_that_is_overwritten_with_no_copy_is_a_gap(log):
    log.path.write_text(log.header)
    log.write(5)
    assert (log.read(), log.gaps) == (list(range(8)), 1)


def test_a_stray_quote_costs_its_own_line_alone(log):
    log.append('1,"2\n')
    log.write(1)
    log.read()
    log.write(1)
    assert (log.read(), log.bad) == (list(range(5)), 1)


def test_bad_and_endless_lines_are_counted_and_passed(log):
    log.append("1,2,3\n" + "x" * (3 * MAX_LINE_LENGTH) + "\n")
    log.write()
    assert (log.read(), log.bad) == (list(range(6)), 2)
