"""What holds for every command."""

import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import click
import pytest

from fedgrav.cli import commands


def walk(name, command):
    yield name, command
    for own_name, inner in getattr(command, "commands", {}).items():
        yield from walk(f"{name} {own_name}", inner)


COMMANDS = dict(walk("fedgrav", commands.fedgrav))


def test_an_option_means_the_same_wherever_it_stands():
    meanings = defaultdict(set)
    for command in COMMANDS.values():
        for one in command.params:
            if isinstance(one, click.Option):
                assert one.help
                meanings[one.opts[0]].add((one.help, one.metavar, one.type.name, one.multiple))
    assert "--state" in meanings
    assert {name: found for name, found in meanings.items() if len(found) > 1} == {}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example_that_parses(fedgrav, monkeypatch, name):
    status, shown, _ = fedgrav(*name.split()[1:], "--help")
    [example] = re.findall(r"Example: (.*)", shown)
    assert status == 0 and example.startswith(name)
    assert not re.search(r"\\|\w\.\.\.$", shown, re.MULTILINE)  # nothing escaped or cut short

    for command in COMMANDS.values():
        monkeypatch.setattr(command, "callback", None)
    assert fedgrav(*shlex.split(example)[1:]) == (0, "", "")


def test_help_loads_no_library_but_click():
    code = """
import sys
before = set(sys.modules)
from fedgrav.cli.commands import fedgrav
fedgrav(["detect", "--help"], standalone_mode=False)
print(*{name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""
    last_line = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]
    assert sorted(last_line.split()) == ["click", "fedgrav"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_wrong_flag_points_to_the_commands_own_help(fedgrav, name):
    status, out, err = fedgrav(*name.split()[1:], "--frobnicate")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f"`{name} --help`" in err


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("detct", "`fedgrav --help`"),
        ("detect in.csv --out in.csv", "is a file"),
        ("detect in.csv --scores folder", "name a file, not a folder"),
        ("detect in.csv --model folder", "check the path"),
        ("simulate", "Missing argument"),
        ("simulate absent.csv", "absent.csv"),
        ("simulate in.csv --out in.csv/results", "name a folder, not a file"),
        ("demo --out in.csv", "is a file"),
        ("gateway", "--state"),
        ("gateway --state site --topic plant", "add --mqtt"),
        ("gateway --state in.csv --follow in.csv", "name a folder, not a file"),
        ("gateway --config absent.toml", "check the path"),
        ("gateway --config folder", "name a file, not a folder"),
        ("status", "--state"),
        ("status --state absent", "no gateway has run"),
        ("incidents --state in.csv", "no gateway has run"),
        ("summary --state absent", "holds no summary"),
        ("label flood 7 --state site", "`fedgrav incidents`"),
        ("accept 7 --state absent", "no gateway has run"),
        ("fleet init --state in.csv", "name a folder, not a file"),
        ("dashboard --state folder", "give the --state of"),
        ("dashboard --state folder --listen 8080", "write HOST or HOST:PORT"),
        ("dashboard --state folder --token-file absent", "check the path"),
    ],
)
def test_a_mistake_gets_one_line(fedgrav, arguments, advice):
    Path("folder").mkdir()
    Path("in.csv").write_text("flow,bar\n" + "".join(f"{n % 7},{n % 5}\n" for n in range(99)))
    status, out, err = fedgrav(*arguments.split())

    assert status and (out, err.count("\n")) == ("", 1)
    assert advice in err
