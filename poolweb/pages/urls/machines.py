from django.urls import path

from poolweb.pages import leases, machine, machine_groups, machines, maintenance

pool_pages = [
    path("machines/", machines.machines, name="machines"),
    path("machines/<path:name>/", machine.machine, name="machine"),
    path("drain/<path:name>/", machine.drain, name="machine-drain"),
    path("resume/<path:name>/", machine.resume, name="machine-resume"),
    path("slots/", machines.slots, name="slots"),
    path("machine-groups/", machine_groups.machine_groups, name="machine-groups"),
    path("new-machine-group/", machine_groups.machine_group, name="machine-group-new"),
    path("machine-groups/<slug:name>/", machine_groups.machine_group, name="machine-group"),
    path("drain-group/<slug:name>/", machine_groups.drain, name="machine-group-drain"),
    path("resume-group/<slug:name>/", machine_groups.resume, name="machine-group-resume"),
    path("leases/", leases.leases, name="leases"),
    path("maintenance/", maintenance.windows, name="maintenance"),
    path("maintenance/new/", maintenance.window, name="maintenance-new"),
    path("maintenance/<int:number>/", maintenance.window, name="maintenance-window"),
    path("maintenance/<int:number>/cancel/", maintenance.cancel, name="maintenance-cancel"),
]
