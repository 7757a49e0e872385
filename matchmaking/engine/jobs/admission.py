"""What the server checks and sets in the jobs that a user submits."""

from difflib import get_close_matches

from matchmaking.classad import UNDEFINED, ClassAd, Expr, parse, unparse
from matchmaking.engine.jobs.platforms import DERIVED, PlaceOf
from matchmaking.engine.settings.pool import NICE_GROUP, PoolSettings
from matchmaking.formats import old_spellings
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.submit import Submission
from matchmaking.formats.submit.resources import IN_PLACE_CLAUSES

VANILLA = 5
# What the negotiator tells a policy of the job's user, and of the slot's.
STANDING = (
    *("UserPrio", "UserResourcesInUse", "NegotiatingGroup"),
    *("Group", "GroupResourcesInUse", "GroupQuota"),
)
KEPT_BY_SERVER = frozenset(
    name.lower()
    for names in (
        ("Owner", "User", "OsUser", "ClusterId", "ProcId", "GlobalJobId", "QDate", "MyType"),
        ("JobStatus", "JobState", "EnteredCurrentStatus", "CompletionDate", "WaitReason"),
        ("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason", "NumHolds"),
        ("NumJobStarts", "NumJobCompletions", "JobCurrentStartDate", "RemoteHost"),
        ("LastRemoteHost", "RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu"),
        ("JobStartDate", "JobCurrentStartExecutingDate", "JobRunCount", "NumShadowStarts"),
        ("ExitCode", "ExitSignal", "ExitBySignal", "NiceUser"),
        [side + name for side in ("Submitter", "Remote") for name in STANDING],
        # An idle slot lacks these, so a policy that names them bare would find the job's.
        ("RemoteUser", "RemoteOwner", "RemoteExpectedRuntime", "TotalJobRunTime"),
        DERIVED,
        (
            "FileSystemDomain",
            "MayRunInPlace",
            "ReservedSlot",
            "SubmitFolder",
            "MemoryRequestIsDefault",
        ),
    )
    for name in names
)
MAY_RUN_IN_PLACE = parse(" && ".join(f"({clause})" for clause in IN_PLACE_CLAUSES))


def admit(
    read: Submission, owner: str, domain: str, settings: PoolSettings, now: float
) -> list[Notice]:
    """Completes the ads in place, and returns further warnings. Raises FormatError."""
    if read.refusals:
        raise FormatError(read.refusals[0].place, read.refusals[0].message)
    ads = [read.shared, *read.jobs]
    for name in sorted(read.custom_attributes & KEPT_BY_SERVER):
        # Files written for `condor_submit -remote` say +Owner = undefined.
        values = (job.get(name, UNDEFINED) for job in read.jobs)
        if name != "owner" or any(value not in (UNDEFINED, owner) for value in values):
            message = f"{_spelt(read, name)} is kept by the server, and cannot be set"
            raise FormatError(read.place_of(name), message)
        for ad in ads:
            ad.own.pop(name, None)
    read.shared.update(Owner=owner, User=f"{owner}@{domain}", QDate=int(now), MyType="Job")

    warnings = (each for ad in ads for each in admit_ad(ad, owner, settings, read.place_of))
    return list(dict.fromkeys(warnings))


def admit_ad(ad: ClassAd, owner: str, settings: PoolSettings, place_of: PlaceOf) -> list[Notice]:
    """The part that an edit passes too. It looks at the ad's own attributes, not its parent's."""
    warnings: list[Notice] = []
    if ad.own.get("jobuniverse", VANILLA) != VANILLA:
        raise FormatError(place_of("JobUniverse"), "only the vanilla universe runs here")
    if "jobprio" in ad.own:
        _check_priority(ad, place_of("JobPrio"))
    if not ad.own.keys().isdisjoint(("accountinggroup", "acctgroup", "acctgroupuser")):
        _set_group(ad, owner, settings, place_of)
        if (is_nice := ad.get("AcctGroup") == NICE_GROUP) or "NiceUser" in ad:
            ad["NiceUser"] = is_nice
    for name in ("requirements", "rank"):
        if isinstance(expr := ad.own.get(name), Expr):
            warnings += _respell(ad, name, expr, place_of(name))
    return warnings


def _spelt(read: Submission, key: str) -> str:
    return next((name for job in read.jobs for name in job if name.lower() == key), key)


def _check_priority(ad: ClassAd, place: Place) -> None:
    priority = ad["JobPrio"]
    if type(priority) is not int or abs(priority) >= 2**31:
        raise FormatError(place, "a job's priority is a whole number of at most nine digits")


def _set_group(ad: ClassAd, owner: str, settings: PoolSettings, place_of: PlaceOf) -> None:
    """Usage is always charged to the job's own user, within a group or not."""
    account, place = ad.get("AccountingGroup", UNDEFINED), place_of("AccountingGroup")
    if account is UNDEFINED or account == owner:
        # A policy may trust these two.
        for name, allowed in (("AcctGroup", UNDEFINED), ("AcctGroupUser", owner)):
            if ad.get(name, UNDEFINED) not in (UNDEFINED, allowed):
                raise FormatError(place_of(name), f"set {name} with accounting_group")
        return
    if not isinstance(account, str):
        raise FormatError(place, 'AccountingGroup must be plain text, such as "physics.ann"')
    wanted = account.removesuffix(f".{owner}").lower()
    group = settings.groups.get(wanted)
    if group is None:
        raise FormatError(place, _why_no_group(ad, account, owner, settings))
    if not group.admits(owner):
        ask = f"ask an admin to add you to GROUP_USERS_{group.name}"
        raise FormatError(place, f"{owner} may not use the group {group.name}; {ask}")
    ad["AccountingGroup"] = f"{group.name}.{owner}"
    ad["AcctGroup"], ad["AcctGroupUser"] = group.name, owner


def _why_no_group(ad: ClassAd, account: str, owner: str, settings: PoolSettings) -> str:
    wanted = account.removesuffix(f".{owner}")
    near = get_close_matches(wanted.lower(), settings.groups, 1, 0.75)
    if near and not wanted.lower().startswith(f"{near[0]}."):
        return f"there is no group {wanted}. Did you mean {settings.groups[near[0]].name}?"
    if ad.get("AcctGroupUser", owner) != owner or wanted == account:
        return f"usage cannot be charged to {account}; only to you, {owner}, alone or in a group"
    yours = ", ".join(group.name for group in settings.groups.values() if group.admits(owner))
    return f"there is no group {wanted}; you may use: {yours}"


def _respell(ad: ClassAd, name: str, expr: Expr, place: Place) -> list[Notice]:
    text = unparse(expr)
    hints = old_spellings.hints(text)
    if hints:
        ad[name] = parse(old_spellings.modern_expression(text))
    return [Notice(place, hint) for hint in hints]


def admit_to_storage(read: Submission, unix_account: str, settings: PoolSettings) -> None:
    """Jobs may run in place only in a declared domain, under an account that an admin mapped."""
    if unix_account and settings.file_system_domain:
        read.shared.update(FileSystemDomain=settings.file_system_domain, OsUser=unix_account)
    elif any(job.get("ShouldTransferFiles") == "NO" for job in read.jobs):
        lack = (
            "map you to a Unix account" if settings.file_system_domain else "set FILESYSTEM_DOMAIN"
        )
        message = f"for jobs to run in place, an admin must {lack}; or let their files travel"
        raise FormatError(read.place_of("ShouldTransferFiles"), message)
