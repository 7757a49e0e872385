import pytest

from poolweb.pages import shared_readings
from tests.pages.reading import HTMX, MAIN, as_user
from tests.support.pool import submit


@pytest.fixture
def seconds(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(shared_readings, "monotonic", lambda: now[0])
    monkeypatch.setattr(shared_readings, "_readings", {})
    return now


def test_only_refreshes_share_figures_and_never_older_ones_than_a_page_had(ann, bob, pool, seconds):
    def idle(user, headers):
        context = as_user(user).get(f"{MAIN}/", headers=headers).context
        return context["queue"]["idle"], (context["yours"] or {}).get("idle")

    refresh = HTMX | {"HX-Trigger": "live"}
    submit(ann)
    assert idle(ann, refresh) == (1, 1)
    submit(ann)
    assert idle(bob, refresh) == (1, None)
    assert idle(ann, {}) == (2, 2)
    assert idle(bob, refresh) == (2, None)
    submit(bob)
    seconds[0] += 3
    assert idle(bob, refresh) == (3, 1)
