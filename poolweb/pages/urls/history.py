from django.urls import URLPattern, path

from poolweb.pages import overview

pool_pages = [
    path("", overview.overview, name="overview"),
]

site_pages: list[URLPattern] = []
