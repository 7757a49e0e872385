from django.urls import path

from poolweb.pages import priorities

pool_pages = [
    path("priorities/", priorities.priorities, name="priorities"),
]
