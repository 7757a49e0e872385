from django.urls import path

from poolweb.pages import single_sign_on

site_pages = [
    path("oidc/start/", single_sign_on.start, name="oidc-start"),
    path("oidc/callback/", single_sign_on.callback, name="oidc-callback"),
]
