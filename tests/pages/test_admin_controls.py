from tests.pages.reading import MAIN, as_user, error_beside, words


def test_an_admin_drains_and_resumes_a_machine(admin, ann, node):
    assert as_user(ann).post(f"{MAIN}/drain/node1/").status_code == 403
    drained = as_user(admin).post(f"{MAIN}/drain/node1/", {"reason": "New disk."}, follow=True)
    assert "its jobs may finish. New disk." in words(drained)
    assert as_user(ann).post(f"{MAIN}/resume/node1/").status_code == 403
    assert "Draining" not in words(as_user(admin).post(f"{MAIN}/resume/node1/", follow=True))


def test_an_admin_sets_a_factor_and_a_ceiling(admin, ann, pool):
    url, fields = f"{MAIN}/priorities/", {"name": "ann", "factor": "10", "ceiling": "4"}
    assert as_user(ann).post(url, fields).status_code == 403
    assert "5.00 0.50 10 4 0" in words(as_user(admin).post(url, fields, follow=True))
    editing = as_user(admin).get(url, {"edit": "ann@local"})
    assert editing.context["form"].initial["ceiling"] == 4
    assert "from 1" in error_beside(as_user(admin).post(url, fields | {"factor": "0"}), "factor")
    assert "no user" in error_beside(as_user(admin).post(url, {"name": "nobody"}), "name")
