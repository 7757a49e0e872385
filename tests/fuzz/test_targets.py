import pytest

from tests.fuzz.targets import TARGETS, seeds

# Inputs that once failed.
FOUND = {"submit": [b'executable = script\nqueue\n+Owner = "bob"\nqueue']}


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_answers_or_refuses_its_seeds_and_what_was_found(name):
    inputs = [*seeds(name)[:20], *FOUND.get(name, ())]
    assert len(inputs) > 2
    for each in inputs:
        TARGETS[name](each)
