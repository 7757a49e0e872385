"""The functions and attributes that mean something here, and nothing to a real HTCondor pool."""

from collections.abc import Callable, Iterator

from matchmaking.classad import FUNCTIONS, Call, Expr, parse, references
from matchmaking.classad.nodes import walk
from matchmaking.engine.mirror.texts import UNSET, filled
from matchmaking.engine.settings.negotiator import SettingError

# The oldest release that has every function of ours, and those that came in the years before it.
COMPLETE_RELEASE = 23
_LATE_FUNCTIONS = {
    *("countmatches", "evalineachcontext", "unresolved", "replace", "replaceall"),
    *("stringlistsubsetmatch", "stringlistisubsetmatch"),
}
_CASED_FUNCTIONS = {f"version{test}".lower() for test in ("LT", "LE", "EQ", "GE", "GT")}
_OUR_ATTRIBUTES = {
    *("agentaccount", "corespersocket", "firstcore", "hasaccountswitching", "haspinning"),
    *("hassuspension", "jobretiresat", "opsysrelease", "opsysreleasenumber", "preemptedowner"),
    *("preemptingjobid", "remoteexpectedruntime", "reservationbackfill", "sockets"),
    *("totalslotsockets", "totalsockets", "jobplatform", "jobplatformsource", "waitreason"),
    *("memoryrequestisdefault", "platformisemulated", "platformsuits"),
}


def require_functions(name: str, template: str, release: int) -> None:
    """`release` is HTCondor's major version, or 0 if it is not known."""
    for call in _calls(name, template):
        if call.key not in FUNCTIONS:
            raise SettingError(name, f"{call.name}() is not a function that can be previewed")
        spelt = FUNCTIONS[call.key].name
        if call.key in _CASED_FUNCTIONS and call.name != spelt:
            raise SettingError(name, f"HTCondor knows {call.name}() only when spelt {spelt}()")
        if call.key in _LATE_FUNCTIONS and 0 < release < COMPLETE_RELEASE:
            why = f"is sent only to HTCondor {COMPLETE_RELEASE} or later, not to {release}"
            raise SettingError(name, f"{spelt}() {why}")


def require_attributes(name: str, template: str, pool_has: Callable[[str], bool]) -> None:
    """A site may have given its own ads an attribute with the name of one of ours."""
    for each in references(_parsed(name, template)).attributes:
        if each.key in _OUR_ATTRIBUTES and not pool_has(each.key):
            raise SettingError(name, f"{each.name} exists only in pools that poolweb runs itself")


def reads_site_files(name: str, template: str) -> bool:
    return any(call.key in ("usermap", "userhome") for call in _calls(name, template))


def _calls(name: str, template: str) -> Iterator[Call]:
    return (each for each in walk(_parsed(name, template)) if isinstance(each, Call))


def _parsed(name: str, template: str) -> Expr:
    return parse(filled(name, template, UNSET[name]), old_syntax=True)
