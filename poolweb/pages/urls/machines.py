from django.urls import path

from poolweb.pages import machines

pool_pages = [
    path("machines/", machines.machines, name="machines"),
    path("machines/<path:name>/", machines.machine, name="machine"),
    path("drain/<path:name>/", machines.drain, name="machine-drain"),
    path("resume/<path:name>/", machines.resume, name="machine-resume"),
    path("add-machine/", machines.add, name="machine-add"),
    path("slots/", machines.slots, name="slots"),
]
