from collections import Counter

import pytest

from benchmarks.cycles import Cycle, by_poolweb, from_log
from benchmarks.targets import misses
from benchmarks.workloads import SCALES, VARIANTS, write_pools

LOG = """
1.5       Matched 82.0 ann@x <127.0.0.1:1?a=b> preempting none <127.0.0.1:9700> slot1@a
1.5       Successfully matched with slot1@a
1.6       Matched 82.0 ann@x <127.0.0.1:1?a=b> preempting bob@x <127.0.0.1:9700> slot2@a
1.7       Rejected 83.0 bob@x <127.0.0.1:1?a=b>: no match found
"""


def test_every_pool_is_negotiated_at_a_tiny_scale(tmp_path):
    pools = write_pools(tmp_path, 0.02)
    cycles = {name: by_poolweb(pool) for name, pool in pools.items()}
    slots = {name: (pool / "slots.ads").read_text() for name, pool in pools.items()}
    counts = {name: text.count("\nSlotID = ") for name, text in slots.items()}

    assert set(cycles) == {*SCALES, *VARIANTS}
    assert all(cycle.matches for cycle in cycles.values())
    assert [name for name, cycle in cycles.items() if cycle.preemptions] == ["busy"]
    assert cycles["campus"].matches.total() <= counts["campus"] == counts["partitionable"] == 200
    assert cycles["whole-machines"].matches.total() > counts["whole-machines"]
    starts = {line for line in slots["own-starts"].splitlines() if line.startswith("Start = ")}
    assert len(starts) == counts["whole-machines"]


def test_htcondors_matches_and_preemptions_are_read_from_its_log():
    assert from_log(LOG, 2.0) == Cycle(2.0, Counter({"ann@x": 2}), 1)


def made(seconds=1.0, ann=300, bob=3, preemptions=100):
    return Cycle(seconds, Counter(ann=ann, bob=bob), preemptions)


@pytest.mark.parametrize(
    ("name", "cycle", "missed"),
    [
        ("campus", made(ann=303, bob=2), []),
        ("campus", made(ann=304), ["campus has 304 matches for ann, and HTCondor 300."]),
        ("campus", made(bob=0), ["campus has 0 matches for bob, and HTCondor 3."]),
        ("busy", made(ann=297, bob=0, preemptions=102), []),
        ("busy", made(preemptions=97), ["busy has 97 preemptions, and HTCondor 100."]),
        ("diverse", made(ann=310), ["diverse has 313 matches, and HTCondor 303."]),
        ("diverse", made(1.1), ["diverse is under 20 times as fast as HTCondor."]),
        ("own-starts", made(3.1), ["own-starts takes over 3 times as long as campus."]),
    ],
)
def test_a_missed_target_is_named(name, cycle, missed):
    ours = dict.fromkeys([*SCALES, *VARIANTS], made()) | {name: cycle}
    assert list(misses(ours, dict.fromkeys(SCALES, made(20.0)))) == missed
