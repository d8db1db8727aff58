"""Feeds mutated input to each parser in fuzz_parsers.py. Usage: fuzz.py SECONDS [PARSER...] [--seed N] [--cases N]

A finding is an exception other than the parser's own refusal, a case that takes over 2 s of CPU, or one that raises
the peak memory by 200 MB. Its input is saved in a temp folder. The same seed gives the same cases.
"""

import argparse
import contextlib
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from fuzz_parsers import PARSERS

HANG, GROWTH, CAP = 2, 200 << 20, 1 << 30
LARGEST = 200_000  # bytes of a case, which is enough to show work that grows with the square
TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\w.+-]+|\s+|.', re.DOTALL)
VALUES = [
    *b'null true false 0 -1 1e999 -0.0 nan inf NaN "" [] {} [[]] [null] {"a":null} "\\ud800" "\\u0000"'.split(),
    *b'"~x" "../.." "(" "a{99999999999}" "${" "{{" "http://["'.split(),
    *b"\xff \0 \r \n \t \x1b[ \xef\xbb\xbf \xc2\xb2 \xc5\xbf \xe2\x80\xa8".split(b" "),
    *b"' \" \\ ` $( ${ < > </ & * ! !!x % : , # [ ] { } ( )".split(),
    *(b"9" * digits for digits in (20, 400, 5000)),
    b'"%s"' % (b"x" * 5000),
    *(b"[" * depth + b"]" * depth for depth in (400, 900, 20_000)),
    *(b'{"a":' * depth + b"0" + b"}" * depth for depth in (400, 900, 20_000)),
]


class Hang(BaseException):
    """No parser's `except Exception` may swallow it."""


def mutated(rng, seeds):
    tokens = TOKEN.findall(rng.choice(seeds))
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        start = rng.randrange(len(tokens) + 1)
        span = slice(start, start + rng.choice([1, 1, 1, 2, 4, 12]))
        old = b"".join(tokens[span])[:LARGEST]
        changes = [
            rng.choice(VALUES),
            old + rng.choice(VALUES),
            old[: rng.randrange(len(old) + 1)] + rng.randbytes(rng.randrange(3)),
            b"".join(TOKEN.findall(rng.choice(seeds))[span]),
            old * rng.choice([2, 50]),
            (part := rng.choice([old, old, rng.choice(VALUES)])) * (LARGEST // 2 // max(len(part), 1)),
        ]
        tokens[span] = rng.choices(changes, [12, 4, 4, 3, 2, 1])
    return b"".join(tokens)[:LARGEST]


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def finding(parser, data):
    """What went wrong and where, or None."""
    before = peak()
    try:
        signal.setitimer(signal.ITIMER_PROF, HANG)
        with contextlib.suppress(*parser.refusals):
            parser.parse(data)
        signal.setitimer(signal.ITIMER_PROF, 0)
    except (Exception, Hang) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = traceback.extract_tb(error.__traceback__)
        place = [frames[-1], *(frame for frame in frames if "/dshconf/" in frame.filename)][-1]
        return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return "memory growth" if peak() - before > GROWTH else None


def fuzz(name, seed, seconds, most_cases):
    """The number of cases, and the shortest input for each finding."""
    parser, rng, found = PARSERS[name], random.Random(f"{seed} {name}"), {}
    seeds = [text.encode() for text in parser.seeds]
    for data in seeds:  # one that is refused would test little
        parser.parse(data)
    count, end = 0, time.process_time() + seconds
    while count != most_cases and time.process_time() < end:
        count += 1
        if what := finding(parser, data := mutated(rng, seeds)):
            found[what] = min(found.get(what, data), data, key=len)
    return count, found


def hang(*_):
    raise Hang


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("seconds", type=float, help="of CPU, for each parser")
    options.add_argument("parsers", nargs="*", help=f"default: {' '.join(PARSERS)}")
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--cases", type=int, help="the most for each parser")
    given, kept = options.parse_intermixed_args(), None
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    signal.signal(signal.SIGPROF, hang)
    for name in given.parsers or PARSERS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ["HOME"] = os.environ["DSHCONF_HOME"] = folder
            count, found = fuzz(name, given.seed, given.seconds, given.cases)
        print(f"{name}: {count:,} cases, {len(found)} findings", flush=True)
        for number, (what, data) in enumerate(found.items()):
            kept = kept or Path(tempfile.mkdtemp(prefix="fuzz-"))
            (path := kept / f"{name}-{number}").write_bytes(data)
            print(f"  {what}: {path} {data[:160]!r}", flush=True)
    return 1 if kept else 0


if __name__ == "__main__":
    sys.exit(main())
