"""Saved submit files."""

from datetime import datetime

from ninja import Field, Query, Router, Schema

from matchmaking.models.submit_templates import SubmitTemplate
from matchmaking.services.submit import templates
from poolweb.api.common import Page, Paging, UserRequest

router = Router(tags=["submissions"])


class NewTemplate(Schema):
    name: str
    text: str = Field(description="The submit file")
    script: str = Field("", description="The program, where the file has `executable = script`")
    replace: bool = Field(False, description="Whether it may replace yours of the same name")


class TemplateChanges(Schema):
    name: str | None = None
    text: str | None = None
    script: str | None = None
    is_shared: bool | None = Field(None, description="With all users. Only admins change it")


class Template(Schema):
    id: int
    owner: str
    name: str
    text: str
    script: str
    is_shared: bool
    saved_at: datetime


def _shown(template: SubmitTemplate) -> Template:
    fields = {name: getattr(template, name) for name in Template.model_fields}
    return Template.model_validate(fields | {"owner": template.owner.username})


@router.get("templates")
def list_templates(request: UserRequest, paging: Query[Paging]) -> Page[Template]:
    """Your own, and those that admins have shared."""
    return paging.page(templates.templates_of(request.auth), _shown)


@router.post("templates")
def save_template(request: UserRequest, new: NewTemplate) -> Template:
    """Saves a template of your own."""
    return _shown(templates.template_save(actor=request.auth, **new.model_dump()))


@router.get("templates/{template_id}")
def read_template(request: UserRequest, template_id: int) -> Template:
    """One of your own, or a shared one."""
    return _shown(templates.template_find(request.auth, template_id))


@router.patch("templates/{template_id}")
def change_template(request: UserRequest, template_id: int, changes: TemplateChanges) -> Template:
    """Renames it, replaces its text, or shares it. What is left out stays as it is."""
    wanted = changes.model_dump()
    return _shown(templates.template_update(actor=request.auth, template_id=template_id, **wanted))


@router.delete("templates/{template_id}")
def delete_template(request: UserRequest, template_id: int) -> dict[str, int]:
    """Jobs that were submitted from it are not touched."""
    templates.template_delete(actor=request.auth, template_id=template_id)
    return {"deleted": template_id}
