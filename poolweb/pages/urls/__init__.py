"""Every page's address. Each module here lists those of one subject."""

from django.urls import include, path

from poolweb.pages.urls import (
    accounts,
    connections,
    editor,
    enrolment,
    history,
    jobs,
    jump,
    machines,
    policy,
    pools,
    priorities,
    simulations,
    single_sign_on,
    slot_reasons,
    submit,
)

pool_pages = [
    *pools.pool_pages,
    *connections.pool_pages,
    *history.pool_pages,
    *jobs.pool_pages,
    *submit.pool_pages,
    *priorities.pool_pages,
    *machines.pool_pages,
    *enrolment.pool_pages,
    *policy.pool_pages,
    *editor.pool_pages,
    *simulations.pool_pages,
    *slot_reasons.pool_pages,
    *jump.pool_pages,
]

urlpatterns = [
    path("pools/<slug:pool>/", include(pool_pages)),
    *pools.site_pages,
    *connections.site_pages,
    *history.site_pages,
    *accounts.site_pages,
    *single_sign_on.site_pages,
]
