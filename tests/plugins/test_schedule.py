import datetime
import time

import pytest
from scripted import call

import dshconf
from dshconf.plugins.schedule import times

NOON = datetime.datetime(2027, 1, 2, 12).timestamp()


@pytest.fixture
def words(minimal):
    return [*minimal, "+tools=[schedule]", "tools.schedule.min_interval=0.01"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in 1h30m see", (5400, 0, "see")),
        ("in 5 minutes 2 more", (300, 0, "2 more")),
        ("Every 2h", (7200, 7200, "")),
        ("at 9:00 a\nb", (21 * 3600, 0, "a\nb")),
        ("at 13:00 TEST it", (3600, 0, "TEST it")),
        ("at 2:30pm", (9000, 0, "")),
        ("at 2027-01-03 12:00", (86400, 0, "")),
    ],
)
def test_times(text, expected):
    due, *rest = times.parse(text, NOON)
    assert (due - NOON, *rest) == expected


@pytest.mark.parametrize(
    ("zone", "hour"), [("Z", 14), (" UTC", 14), (" gmt", 14), (" +02:00", 12), (" -0300", 17), (" UTC+2", 12)]
)
def test_a_zone_is_part_of_the_time(zone, hour):
    due, _, rest = times.parse(f"at 14:30{zone} check", NOON)
    assert (time.gmtime(due)[3:5], rest) == ((hour, 30), "check")


@pytest.mark.parametrize(
    "text", ["at 9:00 PST x", "at 9:00 Europe/Paris x", "at 9:00 tomorrow x", "every 1d at 9:00 x"]
)
def test_the_rest_of_a_time_is_never_the_message(text):
    with pytest.raises(ValueError, match="9:00"):
        times.parse(text, NOON)


def test_a_one_shot_run_stays_for_its_wake_ups(server, words, cli):
    add = call("schedule", action="add", when="every 0.05s", message="poll")
    server.script(add, "later", "not yet", call("schedule", action="cancel", id=1), "done")
    result = dshconf.run("go", *words)
    assert (result.status, result.text) == ("completed", "done") and b"[Wake-up 1] poll" in server.requests[-1].body
    assert "all identical" in cli("replay", result.session).stdout


def test_bad_times_are_refused_and_a_distant_one_is_not_waited_for(play):
    whens = ["soon", "in 0s", "at 25:00", "at 2001-01-01 09:00", "every 5s", "in 5 months", "in 2d"]
    steps = [call("schedule", action="add", when=when, message="m") for when in whens]
    *refused, added = play(*steps, overrides=["+tools=[schedule]"])
    assert all(text.startswith("Error") for text in refused) and "only if the session is resumed" in added


@pytest.mark.parametrize(("how", "is_own", "fired"), [("resume", True, 1), ("fork", True, 1), ("fork", False, 0)])
def test_a_missed_stretch_fires_once(server, words, home, monkeypatch, how, is_own, fired):
    server.script(call("schedule", action="add", when="every 2h", message="poll"), "later", "awake", "again")
    session = dshconf.run("go", *words).session
    if not is_own:
        (home / "trust" / "key").write_text("another key")
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 9 * 3600)
    session = dshconf.run("hello", *words, f"{how}={session}").session
    dshconf.run("hello", f"resume={session}")
    assert server.requests[-1].body.count(b"[Wake-up 1]") == fired
