"""Every page's address. Each module here lists those of one subject."""

from django.urls import include, path

from poolweb.pages.urls import (
    accounts,
    editor,
    jobs,
    machines,
    policy,
    pools,
    simulations,
    slot_reasons,
)

pool_pages = [
    *pools.pool_pages,
    *jobs.pool_pages,
    *machines.pool_pages,
    *policy.pool_pages,
    *editor.pool_pages,
    *simulations.pool_pages,
    *slot_reasons.pool_pages,
]

urlpatterns = [
    path("pools/<slug:pool>/", include(pool_pages)),
    *pools.site_pages,
    *accounts.site_pages,
]
