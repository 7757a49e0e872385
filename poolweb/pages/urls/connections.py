from django.urls import path

from poolweb.pages import connections

pool_pages = [
    path("connection/", connections.connection, name="connection"),
    path("connection/actions/", connections.actions, name="connection-actions"),
    path("connection/check/", connections.check, name="connection-check"),
    path("connection/forget/", connections.forget, name="connection-forget"),
    path("connection/delete/", connections.disconnect, name="connection-delete"),
]

site_pages = [
    path("connect/", connections.connect, name="connect"),
]
