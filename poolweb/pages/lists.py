"""What long lists share: chips, sorting, counting and paging, all kept in the URL.

sorting = sorting_of(request, {"name": ["name"], "cores": ["cpus"]}, default="name")
context = {
    "sorting": sorting,  # {% sort_header "cores" "Cores" "number" descending=True %}
    "page": uncounted_page(request, sorting.of(rows)),  # parts/pager.html
    "count": capped_count(rows),  # parts/chips.html, with noun="machine"
    "chips": chips_of(request, {"q": "Search", "group": "Group"}),
}
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import F, QuerySet
from django.http import HttpRequest

from matchmaking.services.errors import InvalidError
from poolweb.pages.common import PAGE_SIZE

COUNT_CAP = 10_000
LAST_PAGE = 100_000

Row = TypeVar("Row")
Rows = TypeVar("Rows", bound=QuerySet[Any, Any])


def url_with(request: HttpRequest, **changes: str | None) -> str:
    """This list from its first page, with some parameters set, or dropped where None."""
    query = request.GET.copy()
    for name, value in {"page": None, **changes}.items():
        if value is None:
            query.pop(name, None)
        else:
            query[name] = value
    return f"{request.path}?{query.urlencode()}" if query else request.path


@dataclass(frozen=True)
class Chip:
    label: str
    value: str
    url: str  # the list without this filter


def chips_of(
    request: HttpRequest, labels: Mapping[str, str], shown: Mapping[str, str] | None = None
) -> list[Chip]:
    """One for each parameter in `labels` that is set. `shown` has words in place of codes."""
    return [
        Chip(label, (shown or {}).get(name, value), url_with(request, **{name: None}))
        for name, label in labels.items()
        if (value := request.GET.get(name, "").strip())
    ]


@dataclass(frozen=True)
class Sorting:
    key: str
    descending: bool
    fields: Sequence[str]

    def of(self, rows: Rows) -> Rows:
        """Ties go by key, so that no row shows on two pages."""
        return rows.order_by(*map(self._order, [*self.fields, "pk"]))

    def _order(self, field: str) -> Any:
        column = F(field.removeprefix("-"))
        return column.desc() if field.startswith("-") != self.descending else column.asc()


def sorting_of(request: HttpRequest, orders: Mapping[str, Sequence[str]], default: str) -> Sorting:
    """Reads `?sort=KEY` or `?sort=-KEY`. `orders` has each key's fields, as for `order_by`."""
    asked = request.GET.get("sort") or default
    key = asked.removeprefix("-")
    if key not in orders:
        raise InvalidError(f"This list sorts by {', '.join(orders)}, not by {key[:40]}.")
    return Sorting(key, asked.startswith("-"), orders[key])


@dataclass(frozen=True)
class Count:
    number: int
    is_capped: bool = False

    def __str__(self) -> str:
        return f"{self.number:,}{'+' * self.is_capped}"

    def __int__(self) -> int:
        return self.number

    def __float__(self) -> float:
        """For the `pluralize` filter."""
        return float(self.number)

    def __bool__(self) -> bool:
        return self.number > 0


def capped_count(rows: QuerySet[Any, Any], cap: int = COUNT_CAP) -> Count:
    """Stops counting at the cap, and then prints as 10,000+."""
    return capped(rows.order_by()[: cap + 1].count(), cap)


def capped(number: int, cap: int = COUNT_CAP) -> Count:
    return Count(min(number, cap), number > cap)


@dataclass(frozen=True)
class UncountedPage(Generic[Row]):
    """Has the names of Django's Page, so that parts/pager.html draws both."""

    object_list: list[Row]
    number: int
    start_index: int
    has_next: bool

    def __iter__(self) -> Iterator[Row]:
        return iter(self.object_list)

    def __len__(self) -> int:
        return len(self.object_list)

    @property
    def end_index(self) -> int:
        return self.start_index + len(self) - 1

    @property
    def has_previous(self) -> bool:
        return self.number > 1

    @property
    def has_other_pages(self) -> bool:
        return self.has_previous or self.has_next


def uncounted_page(
    request: HttpRequest, rows: QuerySet[Any, Row] | Sequence[Row], size: int = PAGE_SIZE
) -> UncountedPage[Row]:
    return page_read(request, lambda start, most: list(rows[start : start + most]), size)


def page_read(
    request: HttpRequest, read: Callable[[int, int], list[Row]], size: int = PAGE_SIZE
) -> UncountedPage[Row]:
    """`read` takes a start and a length. A page that has emptied gives way to the first."""
    asked = request.GET.get("page", "")[:9]
    number = min(max(int(asked), 1), LAST_PAGE) if asked.isdecimal() else 1
    found = read((number - 1) * size, size + 1)
    if not found and number > 1:
        number, found = 1, read(0, size + 1)
    return UncountedPage(found[:size], number, (number - 1) * size + 1, len(found) > size)
