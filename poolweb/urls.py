from django.urls import include, path

from poolweb.api.root import api
from poolweb.health import healthz
from poolweb.metrics import metrics
from poolweb.web.outages import server_error

handler500 = server_error

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/", api.urls),
    path("", include("poolweb.pages.urls")),
]
