"""Saved submit files. Each is its owner's alone, until an admin shares one of theirs with all."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from matchmaking.models import User
from matchmaking.models.submit_templates import SubmitTemplate
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_storable
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError

MAX_TEMPLATES = 100
MAX_NAME_LENGTH = 100
MAX_TEXT_LENGTH = 100_000


def templates_of(reader: User) -> QuerySet[SubmitTemplate]:
    visible = SubmitTemplate.objects.filter(Q(owner=reader) | Q(is_shared=True))
    return visible.select_related("owner")


def template_find(reader: User, template_id: int) -> SubmitTemplate:
    template = templates_of(reader).filter(pk=template_id).first()
    if template is None:
        raise NotFoundError("There is no such template. It may have been deleted.")
    return template


@transaction.atomic
def template_save(
    *, actor: User, name: str, text: str, script: str = "", replace: bool = False
) -> SubmitTemplate:
    """The text need not be whole: a template may leave its program to be filled in."""
    name = _checked_name(name)
    _lock(actor)
    if existing := actor.templates.filter(name=name).first():
        if not replace:
            raise ConflictError(
                f"You have a template named {name}. Replace it, or rename this one."
            )
        return template_update(actor=actor, template_id=existing.pk, text=text, script=script)
    if actor.templates.count() >= MAX_TEMPLATES:
        raise ConflictError(f"You have {MAX_TEMPLATES} templates, which is the limit. Delete one.")
    _require_content(text, script)
    template = actor.templates.create(name=name, text=text, script=script)
    audit(actor, "template.save", template)
    return template


@transaction.atomic
def template_update(
    *,
    actor: User,
    template_id: int,
    name: str | None = None,
    text: str | None = None,
    script: str | None = None,
    is_shared: bool | None = None,
) -> SubmitTemplate:
    """What is None stays as it is."""
    _lock(template_find(actor, template_id).owner)
    template = _managed(actor, template_id)
    if name is not None:
        template.name = _checked_name(name)
        if template.owner.templates.filter(name=template.name).exclude(pk=template.pk).exists():
            raise ConflictError(f"{template.owner} already has a template named {template}.")
    if is_shared is not None and is_shared != template.is_shared:
        require_admin(actor, "share a template")
        template.is_shared = is_shared
    if text is not None or script is not None:
        template.text = template.text if text is None else text
        template.script = template.script if script is None else script
        template.saved_at = timezone.now()
        _require_content(template.text, template.script)
    template.save()
    audit(actor, "template.update", template, shared=template.is_shared)
    return template


@transaction.atomic
def template_delete(*, actor: User, template_id: int) -> None:
    template = _managed(actor, template_id)
    audit(actor, "template.delete", template)
    template.delete()


def _managed(actor: User, template_id: int) -> SubmitTemplate:
    template = template_find(actor, template_id)
    if not template.is_managed_by(actor):
        raise ForbiddenError("Only an admin can change a shared template. Save a copy of your own.")
    return template


def _lock(owner: User) -> None:
    """So that two requests cannot both pass the checks of names and number."""
    User.objects.select_for_update(no_key=True).get(pk=owner.pk)


def _checked_name(name: str) -> str:
    require_storable(name, "name", MAX_NAME_LENGTH)
    if not name.strip():
        raise InvalidError("Give the template a name.", "name")
    return " ".join(name.split())


def _require_content(text: str, script: str) -> None:
    require_storable(text, "text", MAX_TEXT_LENGTH)
    require_storable(script, "script", MAX_TEXT_LENGTH)
    if not text.strip():
        raise InvalidError("The submit file is empty.", "text")
