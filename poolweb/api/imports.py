"""Making a pool from HTCondor's dumps, and deleting it."""

from django.http import HttpResponse
from ninja import Query, Router, Schema

from matchmaking.models import Import
from matchmaking.services.checks import require_admin
from matchmaking.services.imports.requests import (
    import_find,
    import_start,
    require_importable,
    snapshot_delete,
)
from poolweb.api.common import Page, Paging, UserRequest, pool_named

router = Router(tags=["imports"])

# The form is not declared to ninja, which would receive the files before we could refuse them.
FORM = {
    "type": "object",
    "required": ["files"],
    "properties": {
        "name": {"type": "string", "description": "The new pool's name"},
        "files": {"type": "array", "items": {"type": "string", "format": "binary"}},
    },
}


class Progress(Schema):
    id: int
    name: str
    state: Import.State
    percent: int
    totals: dict[str, int]
    warnings: list[str]
    error: str
    error_line: int | None

    @staticmethod
    def resolve_totals(record: Import) -> dict[str, int]:
        return dict(record.totals)


@router.post(
    "imports",
    response=Progress,
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": FORM}}}},
)
def start_import(request: UserRequest) -> Import:
    """Returns at once; ask for its progress until its state is `done` or `failed`."""
    require_importable(request.auth, int(request.headers.get("Content-Length") or 0))
    files = request.FILES.getlist("files")
    return import_start(actor=request.auth, name=request.POST.get("name", ""), files=files)


@router.get("imports")
def list_imports(request: UserRequest, paging: Query[Paging]) -> Page[Progress]:
    """All but those whose pool has been deleted."""
    require_admin(request.auth, "import dumps")
    return paging.page(
        Import.objects.exclude(state=Import.State.DONE, pool=None), Progress.from_orm
    )


@router.get("imports/{int:number}", response=Progress)
def read_import(request: UserRequest, number: int) -> Import:
    """How far it has come, and what it found."""
    return import_find(actor=request.auth, number=number)


@router.delete("pools/{pool}", response={204: None})
def delete_snapshot(request: UserRequest, pool: str) -> HttpResponse:
    """Only a pool that was imported can be deleted."""
    snapshot_delete(actor=request.auth, pool=pool_named(pool))
    return HttpResponse(status=204)
