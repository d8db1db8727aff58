import random

from dshconf.models.encoding import Blocks


def test_blocks_and_the_rest_hold_the_parts_however_these_change():
    rng, blocks, parts, most = random.Random(0), Blocks(), [], 0
    for number in range(3000):
        parts.append(b",%d" % number)
        if rng.random() < 0.01:
            parts[rng.randrange(len(parts))] += b"0"
        if rng.random() < 0.001:
            del parts[rng.randrange(len(parts)) :]
        joined, rest = blocks.split(parts)
        assert b"".join([*joined, *rest]) == b"".join(parts)
        most = max(most, len(joined))
    assert most > 1
