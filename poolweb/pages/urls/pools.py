from django.urls import path

from poolweb.pages import imports, overview

pool_pages = [
    path("delete/", imports.delete, name="pool-delete"),
]

site_pages = [
    path("", overview.home, name="home"),
    path("imports/", imports.imports, name="imports"),
    path("imports/<int:number>/", imports.progress, name="import"),
]
