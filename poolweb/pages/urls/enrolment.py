from django.urls import path

from poolweb.pages import enrolment

pool_pages = [
    path("add-machine/", enrolment.add, name="machine-add"),
    path("join-tokens/<int:number>/revoke/", enrolment.revoke_token, name="join-token-revoke"),
    path("revoke/<path:name>/", enrolment.revoke, name="machine-revoke"),
    path("retire/<path:name>/", enrolment.retire, name="machine-retire"),
    path("retired-machines/", enrolment.retired, name="machines-retired"),
]
