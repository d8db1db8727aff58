"""Reads `in 10m`, `at 14:30` and `every 1h`, and words such times."""

from __future__ import annotations

import datetime
import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
_WHEN = re.compile(
    rf"(?:(?P<kind>in|every) (?P<span>(?:{_PART} ?)+)"
    rf"|at (?:(?P<day>\d{{4}}-\d\d-\d\d)[ T])?(?P<clock>{_CLOCK})(?P<half> ?[ap]m)?(?P<zone>Z|[+-]\d\d:\d\d)?)"
    r"(?:(?<= )|\s+|$)(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)


def parse(text: str, now: float) -> tuple[float, float, str]:
    """The first time, the interval or 0, and the text that follows. Raises `ValueError`."""
    if not (found := _WHEN.fullmatch(text.strip())):
        raise ValueError(text)
    if found["span"]:
        seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, found["span"].lower()))
        if not seconds:
            raise ValueError(text)
        return now + seconds, seconds * (found["kind"].lower() == "every"), found["rest"]
    hour, _, minutes = found["clock"].partition(":")
    if half := (found["half"] or "").strip().lower():
        hour = str(datetime.datetime.strptime(hour + half, "%I%p").hour)
    clock = datetime.time.fromisoformat(f"{hour:0>2}:{minutes}{(found['zone'] or '').upper()}")
    today = datetime.datetime.fromtimestamp(now, clock.tzinfo).date()
    due = datetime.datetime.combine(datetime.date.fromisoformat(found["day"]) if found["day"] else today, clock)
    if not found["day"] and due.timestamp() <= now:
        due += datetime.timedelta(days=1)
    return due.timestamp(), 0, found["rest"]


def local(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def span(seconds: float) -> str:
    """Such as `1h30m`."""
    parts, left = [], round(seconds)
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] * bool(count)
    return "".join(parts) or f"{seconds:g}s"
