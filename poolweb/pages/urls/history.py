from django.urls import URLPattern, path

from poolweb.pages import audit, negotiator, overview

pool_pages = [
    path("", overview.overview, name="overview"),
    path("negotiator/", negotiator.negotiator, name="negotiator"),
    path("negotiator/run/", negotiator.run_cycle, name="cycle-run"),
    path("audit/", audit.audit, name="audit"),
]

site_pages: list[URLPattern] = []
