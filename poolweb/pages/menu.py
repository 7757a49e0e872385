"""The menu's entries, and which of them a page belongs to."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from django.http import HttpRequest
from django.urls import reverse

from matchmaking.models import Pool, User


@dataclass(frozen=True)
class Entry:
    label: str
    page: str  # the name of its URL
    subjects: tuple[str, ...] = ()  # the modules of pages/urls whose pages are under it
    needs: Callable[[Pool], bool] = lambda pool: True
    needs_admin: bool = False
    admins_query: str = ""


@dataclass(frozen=True)
class Link:
    label: str
    url: str
    subjects: tuple[str, ...]


POOL_MENU = (
    Entry("Overview", "overview", ("history",)),
    Entry("Jobs", "jobs", ("jobs",), admins_query="?who=everyone"),
    Entry("Submit", "submit", ("submit",), needs=lambda pool: pool.takes_actions),
    Entry("Machines", "machines", ("machines", "slot_reasons")),
    Entry("Priorities", "priorities", ("priorities",)),
    Entry("Policy", "policy", ("policy", "editor", "simulations")),
    Entry("Negotiator", "negotiator", ("history",)),
    Entry("Audit", "audit", ("history",), needs_admin=True),
    Entry(
        "Connection",
        "connection",
        ("connections",),
        needs=lambda it: it.is_mirror,
        needs_admin=True,
    ),
)
SITE_MENU = (
    Entry("Connect", "connect", ("connections",), needs_admin=True),
    Entry("Import", "imports", ("pools",), needs_admin=True),
    Entry("Users", "users", ("accounts",), needs_admin=True),
    Entry("Account", "account", ("accounts",)),
)


def links_of(entries: tuple[Entry, ...], user: User, pool: Pool | None = None) -> list[Link]:
    """Give the pool for entries that are a pool's pages."""
    return [
        Link(entry.label, _url_of(entry, user, pool), entry.subjects)
        for entry in entries
        if (pool is None or entry.needs(pool)) and (not entry.needs_admin or user.is_admin)
    ]


def _url_of(entry: Entry, user: User, pool: Pool | None) -> str:
    path = reverse(entry.page, args=[pool.name] if pool else [])
    return path + entry.admins_query if user.is_admin else path


def current_link(request: HttpRequest, links: list[Link]) -> Link | None:
    """The one for the page's subject. Where a subject has several, the nearest by address."""
    name = request.resolver_match.url_name if request.resolver_match else None
    related = [link for link in links if any(name in _pages_of(each) for each in link.subjects)]
    above = [link for link in related if request.path.startswith(link.url.partition("?")[0])]
    return max(above, key=lambda link: len(link.url)) if above else next(iter(related), None)


def _pages_of(subject: str) -> set[str | None]:
    # By name, since those modules import the views, which import this.
    urls = vars(import_module(f"poolweb.pages.urls.{subject}"))
    return {each.name for each in [*urls.get("pool_pages", ()), *urls.get("site_pages", ())]}
