import threading

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from matchmaking.models import Pool

# Set while `poolweb up` answers its own agent, but is not yet ready for anyone else.
starting = threading.Event()


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    if starting.is_set():
        return HttpResponse("Starting.\n", "text/plain", status=503)
    try:
        Pool.objects.exists()
    except DatabaseError:
        problem = "The database cannot be reached, or `poolweb migrate` has not run.\n"
        return HttpResponse(problem, "text/plain", status=503)
    return HttpResponse("ok\n", "text/plain")
