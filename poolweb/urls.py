from django.urls import include, path

from poolweb.api.root import api
from poolweb.health import healthz
from poolweb.metrics import metrics

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/", api.urls),
    path("", include("poolweb.pages.urls")),
]
