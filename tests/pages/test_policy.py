from matchmaking.models import Pool
from matchmaking.models.policy import scopes_of
from poolweb.pages.policy_sections import SECTIONS
from tests.pages.reading import MAIN, as_user, error_beside, value_of, words
from tests.support.pool import set_policy, submit

POLICY = f"{MAIN}/policy/"


def apply(user, url=POLICY, **fields):
    based_on = Pool.objects.get().policy_number
    return as_user(user).post(url, {"based_on": based_on, **fields}, follow=True)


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
    assert "Nothing was changed." in words(apply(admin, START="Cpus > 2"))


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
    assert "Left with no machine: 1.0 1.1" in words(warning)
    assert start() == "true"
    confirmed = value_of(warning, "confirmed")
    apply(admin, START="Cpus > 99", confirmed=confirmed)
    assert start() == "true", "a confirmation holds only for the text that was warned about"
    apply(admin, START="false", confirmed=confirmed)
    assert start() == "false"


def test_a_stale_edit_is_refused_with_its_text_kept_and_can_then_be_applied(admin, pool):
    set_policy(admin, START="Cpus > 1")
    refused = apply(admin, START="Cpus > 5", based_on=1)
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
        assert "Nothing was changed." in words(apply(admin, url, **typed))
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
