from django.urls import path

from poolweb.pages import priorities, usage

pool_pages = [
    path("priorities/", priorities.priorities, name="priorities"),
    path("priorities/reset/", priorities.reset_usage, name="reset-usage"),
    path("usage/", usage.usage, name="usage"),
]
