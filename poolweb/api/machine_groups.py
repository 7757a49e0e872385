"""Machine groups."""

from ninja import Field, Query, Router, Schema

from matchmaking.engine.previews.preview import Preview
from matchmaking.models import MachineGroup
from matchmaking.services.machines.groups import GroupChange, GroupDefinition, group_change
from matchmaking.services.machines.names import group_named
from matchmaking.services.machines.search import MachineLoad, Total, loads_of
from poolweb.api.common import Page, Paging, UserRequest, pool_named

router = Router(tags=["machines"])


class Definition(Schema):
    machines: list[str] = Field([], description="Names; or give a constraint")
    constraint: str = Field("", description="On a machine's facts, as in TotalGPUs > 0")
    order: int = Field(0, description="Where groups overlap, the higher wins")


class GroupListed(Definition):
    name: str
    statuses: dict[str, int] = Field(description="How many of its machines have each")
    cores: int
    busy_cores: int
    memory_mb: int
    busy_memory_mb: int

    @staticmethod
    def of(group: MachineGroup, loads: list[MachineLoad]) -> "GroupListed":
        members = set(group.members)
        total = Total(each for each in loads if each.name in members)
        return GroupListed(
            name=group.name,
            machines=group.members,
            constraint=group.constraint,
            order=group.order,
            statuses={status: count for status, _, count in total.statuses},
            cores=total.cores,
            busy_cores=total.busy_cores,
            memory_mb=total.memory_mb,
            busy_memory_mb=total.busy_memory_mb,
        )


class GroupWanted(Definition):
    dry_run: bool = False
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class GroupChanged(Schema):
    added: list[str]
    removed: list[str]
    preview: Preview | None = Field(description="null if confirmed, or no policy changes")
    number: int | None = Field(description="The new revision, where policy changed")

    @staticmethod
    def of(done: GroupChange) -> "GroupChanged":
        number = done.revision.number if done.revision else None
        return GroupChanged(
            added=done.added, removed=done.removed, preview=done.preview, number=number
        )


@router.get("pools/{pool}/machine-groups")
def list_groups(request: UserRequest, pool: str, paging: Query[Paging]) -> Page[GroupListed]:
    """Each with its definition and its present members, and their totals."""
    found = pool_named(pool)
    loads = loads_of(found, found.machines.all())
    return paging.page(found.machine_groups.all(), lambda group: GroupListed.of(group, loads))


@router.get("pools/{pool}/machine-groups/{name}")
def read_group(request: UserRequest, pool: str, name: str) -> GroupListed:
    """Its definition and its present members."""
    group = group_named(pool_named(pool), name)
    return GroupListed.of(group, loads_of(group.pool, group.machines()))


@router.put("pools/{pool}/machine-groups/{name}")
def define_group(request: UserRequest, pool: str, name: str, group: GroupWanted) -> GroupChanged:
    """Make the group, or replace its definition. It keeps its settings."""
    done = group_change(
        actor=request.auth,
        pool=pool_named(pool),
        name=name,
        definition=GroupDefinition(group.machines, group.constraint, group.order),
        dry_run=group.dry_run,
        confirmed=group.confirmed,
    )
    return GroupChanged.of(done)


@router.delete("pools/{pool}/machine-groups/{name}")
def delete_group(
    request: UserRequest, pool: str, name: str, dry_run: bool = False, confirmed: bool = False
) -> GroupChanged:
    """Its settings and its maintenance windows go with it."""
    done = group_change(
        actor=request.auth,
        pool=pool_named(pool),
        name=name,
        definition=None,
        dry_run=dry_run,
        confirmed=confirmed,
    )
    return GroupChanged.of(done)
