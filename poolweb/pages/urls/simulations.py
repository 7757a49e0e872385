from django.urls import path

from poolweb.pages import simulations

pool_pages = [
    path("simulations/", simulations.simulations, name="simulations"),
    path("simulations/<int:number>/", simulations.simulation, name="simulation"),
    path("simulations/<int:number>/cancel/", simulations.cancel, name="simulation-cancel"),
]
