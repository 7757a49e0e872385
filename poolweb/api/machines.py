from django.utils import timezone
from ninja import Query, Router, Schema

from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.draining import machine_drain, machine_resume
from matchmaking.services.machines import machine_named
from poolweb.api.common import AdPage, Paging, UserRequest, pool_named

router = Router(tags=["machines"])


class Drain(Schema):
    evict: bool = False
    reason: str = ""


@router.get("pools/{pool}/slots")
def list_slots(request: UserRequest, pool: str, paging: Query[Paging]) -> AdPage:
    """As `condor_status -json` prints them. Slots of machines that do not report are `Absent`."""
    found = pool_named(pool)
    slots, following = paging.cut(found.slots.prefetch_related("machine__pool"))
    ads = slot_ads(found, slots, scopes_of(found), timezone.now())
    items = [
        ad.to_json() | ({"Absent": True} if slot.machine.is_absent else {})
        for slot, ad in zip(slots, ads, strict=True)
    ]
    return AdPage(items=items, next=following)


@router.post("pools/{pool}/machines/{name}/drain")
def drain_machine(request: UserRequest, pool: str, name: str, drain: Drain) -> dict[str, str]:
    machine = machine_named(pool_named(pool), name)
    machine_drain(actor=request.auth, machine=machine, evict=drain.evict, reason=drain.reason)
    return {"drain": machine.drain}


@router.post("pools/{pool}/machines/{name}/resume")
def resume_machine(request: UserRequest, pool: str, name: str) -> dict[str, str]:
    machine = machine_named(pool_named(pool), name)
    machine_resume(actor=request.auth, machine=machine)
    return {"drain": machine.drain}
