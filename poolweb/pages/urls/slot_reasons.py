from django.urls import path

from poolweb.pages import slot

pool_pages = [path("slots/<path:name>/", slot.slot, name="slot")]
