"""The list of saved submit files, where they are renamed, shared and deleted."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from matchmaking.models import Pool
from matchmaking.services.checks import require_actions
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.submit.templates import template_delete, template_update, templates_of
from poolweb.pages.common import Request, paged, pool_page


@pool_page
def templates(request: Request, pool: Pool) -> HttpResponse:
    require_actions(pool)
    page = paged(request, templates_of(request.user).defer("text", "script"))
    rows = [(each, each.is_managed_by(request.user)) for each in page]
    return render(request, "pages/templates.html", {"pool": pool, "page": page, "rows": rows})


@require_POST
@pool_page
def change(request: Request, pool: Pool, template_id: int) -> HttpResponse:
    actor, posted = request.user, request.POST
    try:
        if "delete" in posted:
            template_delete(actor=actor, template_id=template_id)
            messages.success(request, "The template is deleted.")
        elif "share" in posted:
            wanted = posted["share"] == "yes"
            template = template_update(actor=actor, template_id=template_id, is_shared=wanted)
            messages.success(request, f"{template} is {'' if wanted else 'no longer '}shared.")
        else:
            template = template_update(
                actor=actor, template_id=template_id, name=posted.get("name")
            )
            messages.success(request, f"It is now named {template}.")
    except (ConflictError, InvalidError) as error:
        messages.warning(request, str(error))
    return redirect("submit-templates", pool.name)
