"""Machine groups."""

from ninja import Field, Router, Schema

from matchmaking.models import MachineGroup
from matchmaking.services.machine_groups import GroupChange, GroupDefinition, group_change
from matchmaking.services.machines import group_named
from matchmaking.services.previews import Preview
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["machines"])


class Definition(Schema):
    machines: list[str] = Field([], description="Names; or give a constraint")
    constraint: str = Field("", description="On a machine's facts, as in TotalGPUs > 0")
    order: int = Field(0, description="Where groups overlap, the higher wins")


class GroupListed(Definition):
    name: str

    @staticmethod
    def of(group: MachineGroup) -> "GroupListed":
        return GroupListed(
            name=group.name, machines=group.members, constraint=group.constraint, order=group.order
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
def list_groups(request: UserRequest, pool: str) -> list[GroupListed]:
    return [GroupListed.of(group) for group in pool_named(pool).machine_groups.all()]


@router.get("pools/{pool}/machine-groups/{name}")
def read_group(request: UserRequest, pool: str, name: str) -> GroupListed:
    return GroupListed.of(group_named(pool_named(pool), name))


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
    """Its settings go with it."""
    done = group_change(
        actor=request.auth,
        pool=pool_named(pool),
        name=name,
        definition=None,
        dry_run=dry_run,
        confirmed=confirmed,
    )
    return GroupChanged.of(done)
