import random

import pytest

from fuzzing import TARGETS, load


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_accepts_its_seeds_and_refuses_some_when_they_are_damaged(name):
    target, chance = load(name), random.Random(name)
    seeds = list(target.seeds())

    assert [seed for seed in seeds if not target.run(seed)] == []

    verdicts = set()
    for seed in chance.choices(seeds, k=20):
        at = chance.randrange(1, len(seed))
        verdicts.add(target.run(seed[:at] + chance.choice(target.WORDS) + seed[at + 1 :]))
    assert False in verdicts
