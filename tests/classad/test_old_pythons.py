"""Texts on which a possessive repeat goes wrong in Python before 3.11.5, which Debian 12 has."""

import pytest

from matchmaking.classad import ClassAdSyntaxError, evaluate, parse


def test_a_number_ends_before_an_operator_that_is_a_word():
    assert evaluate(parse("1is 1")) is True


def test_a_comment_with_no_end_is_an_error_where_it_starts():
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse("1 /* two")
    assert caught.value.offset == 2
