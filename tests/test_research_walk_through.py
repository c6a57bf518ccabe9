"""The commands and snippets of docs/research.md, as they are written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the infected gateway
def test_from_one_detector_to_a_fleet_with_parts_of_ones_own(run_offline, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/research.md").read_text(), {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            run_offline("sh", "-ec", block)
        else:
            exec(block, names)

    assert len(names["table"]) == 5 and (tmp_path / "results/report.html").exists()
    assert names["outvoted"] == names["results"]["infected"]
    voted, plain = (names[one].comparison.loc[0, 3, "newcomer"] for one in ("voted", "plain"))
    assert voted["recall"] > plain["recall"] + 0.5
