from django.urls import include, path

from poolweb.api.root import api
from poolweb.health import healthz

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("api/", api.urls),
    path("", include("poolweb.pages.urls")),
]
