"""Reads `in 10m`, `at 14:30` and `every 1h`, and words such times."""

from __future__ import annotations

import datetime
import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
_ZONE = r"Z| ?(?:UTC|GMT)(?:[+-]\d\d?(?::?\d\d)?)?| ?[+-]\d\d:?\d\d"
_WHEN = re.compile(
    rf"(?:(?P<kind>in|every) (?P<span>(?:{_PART} ?)+)"
    rf"|at (?:(?P<day>\d{{4}}-\d\d-\d\d)[ T])?(?P<clock>{_CLOCK})(?P<half> ?[ap]m)?(?P<zone>{_ZONE})?)"
    r"(?:(?<= )|\s+|$)(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_MORE_TIME = re.compile(  # what would move the time if it were understood, so it must not pass for the message
    rf"(?:(?i:tomorrow|at {_CLOCK}|(?:on|next) (?:mon|tues|wednes|thurs|fri|satur|sun)day)"
    r"|UTC|GMT|[ECMP][SD]?T|[CEW]ES?T|A[CEW][SD]T|[ABHIJK]ST|NZ[SD]T|MSK|SGT|HKT"
    r"|(?:Africa|America|Asia|Australia|Europe|Pacific|US)/\w+)\b"
)


def parse(text: str, now: float) -> tuple[float, float, str]:
    """The first time, the interval or 0, and the text that follows. Raises `ValueError`."""
    if not (found := _WHEN.fullmatch(text.strip())) or _MORE_TIME.match(found["rest"]):
        raise ValueError(text)
    if found["span"]:
        seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, found["span"].lower()))
        if not seconds:
            raise ValueError(text)
        return now + seconds, seconds * (found["kind"].lower() == "every"), found["rest"]
    hour, _, minutes = found["clock"].partition(":")
    if half := (found["half"] or "").strip().lower():
        hour = str(datetime.datetime.strptime(hour + half, "%I%p").hour)
    clock = datetime.time.fromisoformat(f"{hour:0>2}:{minutes}{_offset(found['zone']) if found['zone'] else ''}")
    today = datetime.datetime.fromtimestamp(now, clock.tzinfo).date()
    due = datetime.datetime.combine(datetime.date.fromisoformat(found["day"]) if found["day"] else today, clock)
    if not found["day"] and due.timestamp() <= now:
        due += datetime.timedelta(days=1)
    return due.timestamp(), 0, found["rest"]


def _offset(zone: str) -> str:
    """In the ISO spelling."""
    found = re.search(r"([+-])(\d\d?):?(\d\d)?$", zone)
    return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}" if found else "Z"


def local(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def span(seconds: float) -> str:
    """Such as `1h30m`."""
    parts, left = [], round(seconds)
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] * bool(count)
    return "".join(parts) or f"{seconds:g}s"
