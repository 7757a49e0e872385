"""A folder of ads as records: as a snapshot, or as a native pool whose agents are imagined."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

from django.db import connection
from django.utils import timezone

from matchmaking.classad import ClassAd, as_number, unparse
from matchmaking.formats.ads.dump import read_dump
from matchmaking.formats.ads.long import read_long
from matchmaking.formats.protocol import Hardware
from matchmaking.models import Job, Machine, Pool, Run, Slot, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import rows_insert, save_all
from matchmaking.services.imports.pool import PoolWriter
from matchmaking.services.imports.rows import CLAIM_ATTRIBUTES
from matchmaking.services.machines.slot_states import STATE_FIELDS
from matchmaking.services.machines.slots import machine_configure
from matchmaking.services.policy.edits import policy_apply
from matchmaking.services.pools import pool_create
from matchmaking.services.submit.submissions import COLUMNS

DOMAIN = "example.org"  # make-pool's
# What the server sets in a native pool's slots.
DERIVED = {
    *("name", "state", "activity", "cpus", "memory", "disk", "gpus", "start", "rank"),
    *("slotid", "slottype", "slottypeid", "totalslotcpus", "totalslotmemory"),
    *CLAIM_ATTRIBUTES,
}


def as_snapshot(folder: Path, name: str) -> Pool:
    pool = Pool.objects.create(name=name, kind=Pool.Kind.SNAPSHOT)
    _import(pool, folder, "slots.ads", "jobs.ads", "userprio.ads")
    pool.save()
    return _analysed(pool)


def as_native(folder: Path, name: str, admin: User) -> Pool:
    """Machines that share a START and RANK form a group, and have one slot type for each size."""
    pool = pool_create(name=name, kind=Pool.Kind.NATIVE)
    _import(pool, folder, "userprio.ads")
    pool.taken_at, pool.domain = None, DOMAIN
    pool.save()
    _queue(pool, folder / "jobs.ads", admin)
    lines = (line.partition("=") for line in (folder / "condor_config").read_text().splitlines())
    settings = {name.strip(): text for name, _, text in lines}
    policy_apply(actor=admin, pool=pool, changes=settings, confirmed=True)

    alike: defaultdict[tuple[str, str, int], list[str]] = defaultdict(list)
    slots = list(read_long((folder / "slots.ads").read_text(), "slots.ads"))
    for _, own in groupby(slots, lambda slot: slot.text("Machine")):
        first, *others = own
        machine = _machine(pool, first, 1 + len(others))
        terms = unparse(first["Start"]), unparse(first["Rank"]), 1 + len(others)
        alike[terms].append(machine.name)
    for number, ((start, rank, count), members) in enumerate(alike.items()):
        group = pool.machine_groups.create(name=f"group-{number}", members=members)
        layout = {"SLOT_TYPE_1": f"1/{count}", "NUM_SLOTS_TYPE_1": str(count)}
        layout |= {"SLOT_TYPE_1_PARTITIONABLE": "false"}
        own_settings = {"START": f"($(START)) && ({start})", "RANK": f"($(RANK)) + ({rank})"}
        pool.refresh_from_db()
        pool.policy_number += 1
        pool.save()
        pool.revisions.create(
            number=pool.policy_number,
            scope="group",
            target=group.name,
            settings=layout | own_settings,
        )
    scopes = scopes_of(pool)
    for machine in pool.machines.all():
        facts = machine.ad  # No agent reports such as HasDocker, so the server would drop them.
        machine_configure(machine, scopes, timezone.now())
        machine.ad = facts | machine.ad
        machine.save()
    _claims_copy(pool, slots, admin)
    return _analysed(pool)


def _queue(pool: Pool, path: Path, user: User) -> None:
    """Stored as a submit would store them. What a cluster's jobs share is parsed only once."""
    with path.open() as file:
        jobs = (set(lines) for is_gap, lines in groupby(file, str.isspace) if not is_gap)
        for _, alike in groupby(jobs, _cluster_line):
            own = list(alike)
            common = set.intersection(*own)
            shared = _parsed(common)
            batch = pool.submissions.create(
                cluster_id=shared["ClusterId"],
                user=user,
                owner=shared["Owner"],
                name=shared["JobBatchName"],
                ad=_stored(shared),
            )
            ads = (_stored(_parsed(lines - common)) for lines in own)
            rows = ({"proc_id": proc, "ad": ad} for proc, ad in enumerate(ads))
            rows_insert(Job(pool=pool, submission=batch, priority=shared["JobPrio"]), rows)


def _cluster_line(lines: set[str]) -> str:
    return next(line for line in lines if line[0] == "C" and line.startswith("ClusterId"))


def _parsed(lines: set[str]) -> dict[str, Any]:
    return next(iter(read_long("".join(sorted(lines)), "jobs.ads")), ClassAd()).to_json()


def _stored(ad: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in ad.items() if name.lower() not in COLUMNS}


def _claims_copy(pool: Pool, ads: Sequence[ClassAd], admin: User) -> None:
    """A running job for each claimed slot, as old as the ad says."""
    slots, now = {slot.name: slot for slot in pool.slots.all()}, timezone.now()
    submitters = {each.name: each for each in pool.submitters.all()}
    cluster = pool.submissions.count()
    claimed = sorted((ad for ad in ads if "RemoteUser" in ad), key=_holder)
    for user, own in groupby(claimed, _holder):
        cluster, owner = cluster + 1, user.partition("@")[0]
        shared = {"ClusterId": cluster, "Owner": owner, "User": user, "RequestCpus": 1}
        batch = pool.submissions.create(cluster_id=cluster, user=admin, owner=owner, ad=shared)
        runs = []
        for proc, ad in enumerate(own):
            slot = slots[ad.text("Name")]
            since = now - timedelta(seconds=as_number(ad.evaluate("TotalJobRunTime")) or 0)
            job = Job(pool=pool, submission=batch, proc_id=proc, slot_name=slot.name, starts=1)
            job.status, job.started_at = Job.Status.RUNNING, since
            slot.claim = {name: ad[name] for name in ("RemoteUser", "RemoteOwner", "CurrentRank")}
            slot.claim |= {"JobId": job.label, "JobStart": int(since.timestamp())}
            slot.enter(Slot.State.CLAIMED, Slot.Activity.BUSY, since)
            run = Run(pool=pool, job=job, machine_id=slot.machine_id, slot=slot, weight=slot.cpus)
            run.slot_name, run.submitter, run.phase = slot.name, submitters[user], Run.Phase.RUNNING
            run.matched_at = run.started_at = since
            runs.append(run)
        Job.objects.bulk_create(run.job for run in runs)
        Run.objects.bulk_create(runs)
    save_all([slot for slot in slots.values() if slot.claim], STATE_FIELDS)


def _holder(slot: ClassAd) -> str:
    return slot.text("RemoteUser")


def agents_report(pool: Pool, one_in: int = 1) -> None:
    """Changes every machine's row, as half a minute of reports would, or the longest unheard."""
    if pool.runs_jobs:
        machines = list(pool.machines.order_by("reported_at")[: pool.machines.count() // one_in])
        for machine in machines:
            machine.ad["KeyboardIdle"] += 30
            machine.reported_at = timezone.now()
        save_all(machines, ["ad", "reported_at"])


def _analysed(pool: Pool) -> Pool:
    """As PostgreSQL would by itself within a minute."""
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
    return pool


def _import(pool: Pool, folder: Path, *names: str) -> None:
    writer = PoolWriter(pool)
    for name in names:
        with (folder / name).open("rb") as file:
            list(writer.add_file(read_dump(file, name, writer.warnings.add)))
    writer.finish()


def _machine(pool: Pool, slot: ClassAd, slots: int) -> Machine:
    def total(name: str) -> int:
        return int(as_number(slot.evaluate(name)) or 0) * slots

    hardware = Hardware(
        cpus=total("Cpus"),
        memory_mb=total("Memory"),
        disk_kb=total("Disk"),
        gpu_ids=[f"GPU{number}" for number in range(total("GPUs"))],
        arch=slot.text("Arch"),
        opsys=slot.text("OpSys"),
        opsys_name=slot.text("OpSysName"),
        opsys_major_version=total("OpSysMajorVer") // slots,
    )
    facts = {name: value for name, value in slot.to_json().items() if name.lower() not in DERIVED}
    return pool.machines.create(
        name=slot.text("Machine"), hardware=hardware.model_dump(), ad=facts, reported_at=pool.now
    )
