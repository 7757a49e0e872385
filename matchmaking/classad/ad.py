"""An ad: named values and expressions."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any, TypeAlias

from matchmaking.classad.nodes import Expr, ListExpr, Literal, Record
from matchmaking.classad.values import SCALAR_TYPES, UNDEFINED, Value, fold

Stored: TypeAlias = Value | Expr
Spellings: TypeAlias = "dict[str, str] | MappingProxyType[str, str]"  # the latter is shared


class ClassAd(MutableMapping[str, Stored]):
    """A mapping that ignores case, and keeps spelling and order.

    A constant is held as its plain value, anything else as an `Expr`. Reading falls through to
    `parent`; writing and deleting touch only `own`, which is keyed by lower-case name.
    """

    __slots__ = ("_is_borrowed", "_spellings", "own", "parent")

    def __init__(
        self,
        attributes: Mapping[str, Stored] = MappingProxyType({}),
        parent: "ClassAd | None" = None,
    ) -> None:
        keys, spellings = _shared_names(tuple(attributes))
        self._spellings: Spellings = spellings
        self.parent, self._is_borrowed = parent, False
        self.own: dict[str, Stored] = dict(zip(keys, attributes.values(), strict=True))
        if not SCALAR_TYPES.issuperset(map(type, self.own.values())):
            self.own = {key: as_stored(value) for key, value in self.own.items()}

    @staticmethod
    def of_stored(
        names: tuple[str, ...], values: Iterable[Stored], parent: "ClassAd | None"
    ) -> "ClassAd":
        """For values that `as_stored` would leave as they are."""
        ad = object.__new__(ClassAd)
        keys, ad._spellings = _shared_names(names)
        ad.own, ad.parent = dict(zip(keys, values, strict=True)), parent
        ad._is_borrowed = False
        return ad

    def lookup(self, key: str) -> Stored | None:
        """Like `get`, for a name already in lower case."""
        ad: ClassAd | None = self
        while ad is not None:
            found = ad.own.get(key)
            if found is not None:
                return found
            ad = ad.parent
        return None

    def own_items(self) -> Iterator[tuple[str, Stored]]:
        """This ad's attributes as they are spelt, without its parent's."""
        return ((self._spellings.get(key, key), value) for key, value in self.own.items())

    def copy(self) -> "ClassAd":
        """An ad with the same attributes and the same parent."""
        twin = self.over(self.parent)
        twin._stop_borrowing()
        return twin

    def over(self, parent: "ClassAd | None") -> "ClassAd":
        """The same attributes with another parent. They are copied only when that ad is written
        to, so this one must not change."""
        twin = object.__new__(ClassAd)
        twin._spellings, twin.own = self._spellings, self.own
        twin.parent, twin._is_borrowed = parent, True
        return twin

    def merged(self, other: "ClassAd") -> "ClassAd":
        """A copy with the other's own attributes too, which win."""
        names = _shared_names((*self._spellings.values(), *other._spellings.values()))[1]
        both = ClassAd.of_stored((), (), self.parent)
        both.own, both._spellings = self.own | other.own, names
        return both

    def set_numbers(self, numbers: Mapping[str, int]) -> None:
        """A quick `update`, for names that the ad has already."""
        self._stop_borrowing()
        for name, number in numbers.items():
            self.own[name.lower()] = number

    def _stop_borrowing(self) -> None:
        self.own, self._is_borrowed = self.own.copy(), False
        if isinstance(self._spellings, dict):
            self._spellings = self._spellings.copy()

    def evaluate(
        self, name: str, target: "ClassAd | None" = None, *, now: float | None = None
    ) -> Value:
        """The value of `MY.name`."""
        found = self.lookup(fold(name))
        if not isinstance(found, Expr):
            return UNDEFINED if found is None else found
        from matchmaking.classad.evaluator import evaluate

        return evaluate(found, self, target, now=now)

    def text(self, name: str) -> str:
        """The value of `MY.name` if it is a string, else an empty one."""
        value = self.evaluate(name)
        return value if isinstance(value, str) else ""

    @staticmethod
    def from_json(data: Mapping[str, object], parent: "ClassAd | None" = None) -> "ClassAd":
        """Reads the form of `condor_status -json`. Raises ClassAdSyntaxError."""
        from matchmaking.classad.json_form import ad_from_json

        return ad_from_json(data, parent)

    def to_json(self, *, own: bool = False) -> dict[str, Any]:
        from matchmaking.classad.json_form import attributes_to_json

        return attributes_to_json(self.own_items() if own else self.items())

    def _names(self) -> dict[str, str]:
        names = {} if self.parent is None else self.parent._names()
        for key in self.own:
            names[key] = self._spellings.get(key, key)
        return names

    def __getitem__(self, name: str) -> Stored:
        found = self.lookup(fold(name))
        if found is None:
            raise KeyError(name)
        return found

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.lookup(fold(name)) is not None

    def __setitem__(self, name: str, value: Stored) -> None:
        if self._is_borrowed:
            self._stop_borrowing()
        key = fold(name)
        self.own[key] = as_stored(value)
        if key not in self._spellings:
            if not isinstance(self._spellings, dict):
                self._spellings = dict(self._spellings)
            self._spellings[key] = name

    def __delitem__(self, name: str) -> None:
        if self._is_borrowed:
            self._stop_borrowing()
        del self.own[fold(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names().values())

    def __len__(self) -> int:
        return len(self.own if self.parent is None else self._names())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ClassAd):
            return NotImplemented
        return self._names().keys() == other._names().keys() and all(
            as_expr(value) == as_expr(other[name]) for name, value in self.items()
        )

    def __repr__(self) -> str:
        return f"<ClassAd {as_expr(self)}>"

    def __reduce__(self) -> tuple[type["ClassAd"], tuple[dict[str, Stored], "ClassAd | None"]]:
        return ClassAd, (dict(self.own_items()), self.parent)


@lru_cache(maxsize=1024)
def _shared_names(names: tuple[str, ...]) -> tuple[tuple[str, ...], Spellings]:
    """Ads with the same names share their keys and spellings, until one gains a name."""
    keys = tuple(map(fold, names))
    return keys, MappingProxyType(dict(zip(keys, names, strict=True)))


def as_stored(value: Stored) -> Stored:
    """The plain value of a constant, and an `Expr` for anything else."""
    if type(value) in SCALAR_TYPES:
        return value
    if isinstance(value, Literal):
        return value.value
    if isinstance(value, list | ListExpr):
        items = [as_stored(item) for item in (value if isinstance(value, list) else value.items)]
        constants = [item for item in items if not isinstance(item, Expr)]
        return constants if len(constants) == len(items) else as_expr(value)
    if isinstance(value, Record | ClassAd):
        ad = ClassAd(dict(value.attributes if isinstance(value, Record) else value))
        return as_expr(value) if any(isinstance(item, Expr) for item in ad.own.values()) else ad
    return _without_subclass(value)


def _without_subclass(value: Stored) -> Stored:
    """=?= compares types, so an enum's member or a NumPy real must become the plain thing."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else value


def as_expr(value: Stored) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, list):
        return ListExpr(tuple([as_expr(item) for item in value]))
    if isinstance(value, ClassAd):
        return Record(tuple([(name, as_expr(item)) for name, item in value.items()]))
    return Literal(value)
