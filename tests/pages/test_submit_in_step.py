import json

from matchmaking.formats.submit.simple import read_simple
from matchmaking.models import Submission
from poolweb.pages.submit_forms import controls_of
from tests.pages.reading import MAIN, as_user, words

TEXT = "# Mine\nexecutable = /bin/echo\nrequest_cpus = 2\noutput = out\nqueue 1\n"


def page(text=TEXT, /, **edits):
    """What the browser sends, when its form and `text` agreed before the edits."""
    values = read_simple(text).values
    controls = {name: value for name, value in controls_of(values).items() if name != "hold"}
    return controls | {"nonce": "n", "text": text, "shown": json.dumps(values)} | edits


def step(user, fields):
    return as_user(user).post(f"{MAIN}/submit/in-step/", fields).json()


def test_a_form_edit_reaches_the_file_and_is_not_retyped_for_its_user(ann, pool):
    answer = step(ann, page(arguments="a   'b c'", cores=""))
    assert answer["text"] == TEXT.replace("request_cpus = 2\n", "").replace(
        "queue", "arguments = \"a 'b c'\"\nqueue"
    )
    assert (answer["values"], answer["errors"]) == ({}, {})
    assert "output = out" in answer["beyond"]


def test_a_file_edit_reaches_the_form(ann, pool):
    edited = TEXT.replace("= 2", "= $(n)").replace("queue 1", "hold = True\nqueue 0")
    answer = step(ann, page(text=edited, edited_last="text"))
    assert (answer["text"], answer["values"]) == (edited, {"hold": "true", "count": "0"})
    assert answer["locked"] == ["cores"]
    assert "it uses a macro" in answer["beyond"]
    assert step(ann, page(edited, hold="on"))["errors"] == {}


def test_edits_to_both_are_merged_and_the_later_wins_the_same_value(ann, pool):
    both = page(text=TEXT.replace("= 2", "= 3"), cores="4", count="5")
    later_file, later_form = (step(ann, both | {"edited_last": it}) for it in ("text", "cores"))
    assert later_file["text"] == TEXT.replace("= 2", "= 3").replace("queue 1", "queue 5")
    assert later_file["values"] == {"cores": "3"}
    assert later_form["text"] == TEXT.replace("= 2", "= 4").replace("queue 1", "queue 5")


def test_a_half_typed_field_is_left_alone_and_holds_up_no_other(ann, pool):
    answer = step(ann, page(memory="2 Q", count="5"))
    assert answer["text"] == TEXT.replace("queue 1", "queue 5")
    assert (answer["values"], list(answer["errors"])) == ({}, ["memory"])


def test_the_live_review_queues_nothing_and_leaves_large_batches_to_preview(ann, node):
    def review(**edits):
        return words(as_user(ann).post(f"{MAIN}/submit/review/", page(**edits)))

    assert "5 jobs would be queued" in review(count="5")
    assert "press Preview" in review(count="500000")
    assert not Submission.objects.exists()
