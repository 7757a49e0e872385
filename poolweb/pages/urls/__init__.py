"""Every page's address. Each module here lists those of one subject."""

from django.urls import include, path

from poolweb.pages.urls import accounts, jobs, machines, policy, pools

pool_pages = [
    *pools.pool_pages,
    *jobs.pool_pages,
    *machines.pool_pages,
    *policy.pool_pages,
]

urlpatterns = [
    path("pools/<slug:pool>/", include(pool_pages)),
    *pools.site_pages,
    *accounts.site_pages,
]
