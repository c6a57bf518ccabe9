"""Decisions through the commands, on a gateway that crashes."""

import getpass
import json

from fedgrav.gateway.store.journal import Journal


def test_an_accept_says_who_and_when_and_its_undo_survives_a_crash(site, fedgrav, monkeypatch):
    for name in "save", "save_some":
        monkeypatch.setattr(Journal, name, lambda _: None)
    monkeypatch.delenv("SUDO_USER", raising=False)
    site.start().raise_incident()
    assert f"(accepted by {getpass.getuser()} at 20" in fedgrav("accept", 1, "--state", "state").out
    site.stop()
    assert site.start().send(30, level=9)[-1].score < 0.5
    record = json.loads(fedgrav("incidents", "--state", "state", "--json", "--decided").out)
    assert (record["accepted"], record["decision"]["by"]) == (True, getpass.getuser())

    assert "accepted" not in fedgrav("undo", 1, "--state", "state").out
    site.stop()
    assert site.start().send(30, level=9)[-1].score > 0.5
    assert fedgrav("incidents", "--state", "state", "--decided").out == "no decided incidents\n"
    again = fedgrav("undo", 1, "--state", "state")
    assert (again.status, "nothing to undo" in again.err) == (1, True)


def test_a_retired_device_is_not_counted_until_it_reports_again(site, fedgrav):
    site.start().raise_incident()
    assert "(retired by " in fedgrav("retire", 1, "--state", "state").out
    status = fedgrav("status", "--state", "state").out
    assert "devices    0" in status and "retired    pump" in status
    site.send(1)
    assert not site.status(lambda status: status["devices"])["retired"]
