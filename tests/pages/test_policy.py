import html
import re

from matchmaking.models import Pool, Simulation
from matchmaking.models.policy import scopes_of
from matchmaking.services.policy.history import Difference
from poolweb.pages.policy_sections import SECTIONS
from poolweb.pages.word_diff import marked
from tests.pages.reading import MAIN, as_user, error_beside, value_of, words
from tests.support.pool import set_policy, submit

POLICY = f"{MAIN}/policy/"


def send(user, url=POLICY, **fields):
    based_on = Pool.objects.get().policy_number
    return as_user(user).post(url, {"based_on": based_on, **fields}, follow=True)


def apply(user, url=POLICY, **fields):
    """Press Review, and then Apply if it is offered."""
    review = send(user, url, **fields)
    if 'name="reviewed"' not in review.text:
        return review
    return send(user, url, reviewed=value_of(review, "reviewed"), **fields)


def restore(user, number, **fields):
    return send(user, f"{POLICY}revisions/{number}/restore/", **fields)


def start(machine=None):
    return scopes_of(Pool.objects.get()).macros(machine).lookup("START")


def test_everyone_reads_policy_but_only_admins_edit(admin, ann, pool):
    set_policy(admin, START="Cpus > 1")
    page = as_user(ann).get(POLICY)
    assert "START Cpus > 1 from the pool" in words(page)
    assert "<textarea" not in page.text
    assert apply(ann, START="false").status_code == 403
    assert start() == "Cpus > 1"


def test_an_edit_takes_effect_and_is_listed_with_its_difference(admin, pool):
    apply(admin, START="Cpus > 1")
    text = words(apply(admin, START="Cpus > 2", comment="Bigger only"))
    assert start() == "Cpus > 2"
    assert "Applied as revision 3." in text
    assert "Bigger only START = Cpus > 1 START = Cpus > 2 Revision 2" in text
    assert "Nothing: these are the settings in force." in words(apply(admin, START="Cpus > 2"))


def test_a_machine_extends_the_pools_setting_and_inherits_it_when_emptied(admin, node):
    set_policy(admin, START="Cpus > 0")
    apply(admin, f"{POLICY}?machine=node1", START="$(START) && Memory > 1")
    assert (start(), start("node1")) == ("Cpus > 0", "Cpus > 0 && Memory > 1")
    apply(admin, f"{POLICY}?machine=node1", START="")
    assert start("node1") == "Cpus > 0"


def test_a_syntax_error_points_at_its_character_beside_the_field(admin, pool):
    response = apply(admin, START="false", RANK="Cpus + * 2")
    assert error_beside(response, "RANK")
    assert not error_beside(response, "START")
    assert "column 8: </span>Cpus + <mark>*</mark> 2" in response.text
    assert "Cpus + * 2</textarea>" in response.text
    assert start() == "true"


def test_an_edit_that_strands_jobs_names_them_and_needs_confirming(admin, ann, node):
    submit(ann, count=2)
    warning = apply(admin, START="false")
    assert "2 jobs 1.0 1.1" in words(warning)
    assert start() == "true"
    confirmed = value_of(warning, "confirmed")
    send(admin, START="Cpus > 99", confirmed=confirmed)
    assert start() == "true", "a confirmation holds only for the text that was warned about"
    send(admin, START="false", confirmed=confirmed)
    assert start() == "false"


def test_a_stale_edit_is_refused_with_its_text_kept_and_can_then_be_applied(admin, pool):
    set_policy(admin, START="Cpus > 1", RANK="7")
    refused = apply(admin, START="Cpus > 5", RANK="", based_on=1)
    assert "boxes below. RANK = 7 START = Cpus > 1" in words(refused)
    assert "\n7</textarea>" in refused.text, "a box left alone must not undo the newer edit"
    assert "admin changed these settings meanwhile" in words(refused)
    assert "Cpus &gt; 5</textarea>" in refused.text
    assert "In force: Cpus > 1" in words(refused)
    apply(admin, START="Cpus > 5", based_on=value_of(refused, "based_on"))
    assert start() == "Cpus > 5"


def test_every_setting_is_in_some_section_and_an_untouched_form_changes_nothing(admin, node):
    own = {"GROUP_NAMES": "bio", "GROUP_QUOTA_bio": "2", "MATLAB_LIMIT": "3", "comment": "x"}
    own |= {"NUM_SLOTS_TYPE_1": "1", "MACHINE_RESOURCE_Cogs": "2", "GROUP_AUTOREGROUP": "True"}
    set_policy(admin, **own)
    shown = {}
    for section in SECTIONS:
        url = f"{POLICY}?section={section}"
        typed = {each.name: each.own for each in as_user(admin).get(url).context["form"].settings}
        assert "Nothing: these are the settings in force." in words(apply(admin, url, **typed))
        shown |= {name.lower(): text for name, text in typed.items()}
    assert {name: shown[name.lower()] for name in own} == own


def test_a_limit_is_added_by_name_and_a_misspelt_setting_is_warned_of(admin, pool):
    apply(admin, f"{POLICY}?section=limits", new_name="matlab", new_text="4")
    assert scopes_of(pool).negotiator.limits.cap("matlab") == 4
    response = apply(admin, f"{POLICY}?section=other", new_name="STRAT", new_text="false")
    assert "Did you mean START?" in words(response)


def test_a_layout_that_does_not_fit_is_refused_beside_its_field(admin, node):
    response = apply(admin, f"{POLICY}?section=layout&machine=node1", NUM_SLOTS_TYPE_1="3")
    assert "need 3 Cpus of 2" in error_beside(response, "NUM_SLOTS_TYPE_1")


def test_a_config_is_reviewed_imported_and_exported(admin, ann, pool):
    url, fields = f"{POLICY}import/", {"text": "START = Cpus > 1\r\nALLOW_WRITE = *"}
    assert as_user(ann).post(url, fields).status_code == 403
    review = as_user(admin).post(url, fields)
    assert "Taken: 1 setting START = Cpus > 1 Does not apply here: 1 ALLOW_WRITE" in words(review)
    assert start() == "true"
    as_user(admin).post(url, fields | {"reviewed": value_of(review, "reviewed")})
    assert "START = Cpus > 1\n" in as_user(ann).get(f"{POLICY}export/").text
    refused = as_user(admin).post(url, {"text": "\nSTART = ("})
    assert "condor_config:2: START" in error_beside(refused, "text")


def test_only_the_reviewed_text_is_applied_and_harm_since_the_review_asks(admin, ann, node):
    review = send(admin, START="Cpus > 99")
    assert start() == "true"
    reviewed = value_of(review, "reviewed")
    assert "Not applied" in words(send(admin, START="Cpus > 98", reviewed=reviewed))
    submit(ann)
    assert "Apply anyway" in words(send(admin, START="Cpus > 99", reviewed=reviewed))
    assert start() == "true"


def test_the_review_marks_the_words_that_differ_and_shows_lint(admin, node):
    set_policy(admin, START="Cpus > 1 && Memory > 5")
    review = send(admin, START="Cpus >= 1 && Memory > 50", RANK="TARGET.RequestMemroy")
    assert "START = Cpus <mark>&gt;=</mark> 1 &amp;&amp; Memory &gt; <mark>50</mark>" in review.text
    assert "RequestMemory" in words(review)


def test_a_change_deep_in_a_long_text_is_found():
    start = "a || " * 10_000
    (found,) = marked([Difference("START", f"{start}b{start}", f"{start}c || {start}")])
    assert sum(len(text) for text, _ in found.new) < 600
    assert [text for text, differs in found.new if differs] == ["c || a"]


def test_each_value_says_which_scopes_it_comes_from(admin, ann, node):
    send(admin, f"{MAIN}/new-machine-group/", **shown_group(admin, name="lab", machines="node1"))
    apply(admin, f"{POLICY}?group=lab", START="Cpus > 0", RANK="3")
    slot = f"{POLICY}?machine=node1&slot=1"
    apply(admin, slot, START="$(START) && Memory > 1")
    text = words(as_user(ann).get(slot))
    assert "START Cpus > 0 && Memory > 1 from this slot, extending group lab" in text
    assert "RANK 3 from group lab" in text
    assert "START true from the default" in words(as_user(ann).get(POLICY))


def shown_group(admin, url=f"{MAIN}/new-machine-group/", **fields):
    fields |= {"order": 0}
    return fields | {"shown": value_of(send(admin, url, **fields), "shown")}


def test_a_group_is_made_changed_and_deleted_each_after_a_review(admin, ann, node):
    new, lab = f"{MAIN}/new-machine-group/", f"{MAIN}/machine-groups/lab/"
    assert send(ann, new, name="lab", order=0).status_code == 403
    refused = send(admin, new, name="lab", order=0, constraint="Memory > 1")
    assert "cannot read Memory" in error_beside(refused, "constraint")
    listed = send(admin, new, **shown_group(admin, name="lab", machines="later"))
    assert "Not in the pool: later" in words(listed)
    assert "already" in error_beside(send(admin, new, name="lab", order=0), "name")

    apply(admin, f"{POLICY}?group=lab", START="false")
    joining = shown_group(admin, lab, constraint="DetectedCpus > 1")
    submit(ann)
    assert "Save anyway" in words(send(admin, lab, **joining))
    assert start("node1") == "true"
    send(admin, lab, **shown_group(admin, lab, constraint="DetectedCpus > 1"))
    assert start("node1") == "false"
    assert "No groups yet." in words(send(admin, lab, **shown_group(admin, lab, delete="")))
    assert start("node1") == "true"


def test_one_press_restores_unless_it_harms_or_is_stale(admin, ann, node):
    set_policy(admin, START="false")
    set_policy(admin, START="Cpus > 0")
    assert restore(ann, 2).status_code == 403
    assert "Nothing was restored. admin changed" in words(restore(admin, 2, based_on=2))
    submit(ann)
    assert "Restore anyway" in words(restore(admin, 2))
    assert start() == "Cpus > 0"
    assert "Restored revision 2." in words(restore(admin, 2, confirmed=1))
    assert start() == "false"
    restore(admin, 4, before=1)
    assert start() == "Cpus > 0"


def test_a_snapshot_pool_is_reviewed_and_offers_a_snippet_in_place_of_apply(admin, node):
    reviewed = value_of(send(admin, START="Cpus > 1"), "reviewed")
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    review = send(admin, START="Cpus > 1")
    assert "condor_reconfig. START = Cpus > 1" in words(review)
    assert "In force: each slot\N{RIGHT SINGLE QUOTATION MARK}s own" in words(review)
    assert ">Apply<" not in review.text
    assert send(admin, START="Cpus > 1", reviewed=reviewed).status_code == 409


def test_a_recipe_and_a_config_can_be_for_a_group(admin, node):
    send(admin, f"{MAIN}/new-machine-group/", **shown_group(admin, name="lab", machines="node1"))
    url, fields = f"{POLICY}import/?group=lab", {"text": "START = $(START) && Cpus > 1"}
    send(admin, url, reviewed=value_of(send(admin, url, **fields), "reviewed"), **fields)
    assert (start(), start("node1")) == ("true", "true && Cpus > 1")
    assert "START = true && Cpus > 1\n" in as_user(admin).get(f"{POLICY}export/?group=lab").text
    assert "For group lab." in words(as_user(admin).get(f"{POLICY}recipes/short-lane/?group=lab"))


def test_the_review_hands_its_edit_and_scope_to_the_simulator(admin, node):
    review = send(admin, f"{POLICY}?machine=node1&slot=1", START='Owner != "bob"')
    action, boxes = re.search(
        r'(?s)id="simulate".*?action="(.*?)"(.*?)</form>', review.text
    ).groups()
    sent = {
        name: html.unescape(text) for name, text in re.findall(r'name="(\w+)" value="(.*?)"', boxes)
    }
    as_user(admin).post(action, sent)
    record = Simulation.objects.get()
    assert (record.changes, record.machine, record.slot) == (
        {"START": 'Owner != "bob"'},
        "node1",
        1,
    )
