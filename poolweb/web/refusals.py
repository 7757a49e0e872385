"""A service's refusal as an answer: JSON for a script, and a page for a person."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from matchmaking.services.accounts.throttles import ThrottledError
from matchmaking.services.errors import ServiceError


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def wants_json(request: HttpRequest) -> bool:
    """As the API's callers do, and a page's own scripts."""
    return is_api(request) or request.headers.get("Accept") == "application/json"


def refusal_of(request: HttpRequest, error: ServiceError) -> HttpResponse:
    response: HttpResponse
    if wants_json(request):
        response = JsonResponse({"error": str(error)}, status=error.status)
    else:
        context = {"heading": HTTPStatus(error.status).phrase, "sentence": str(error)}
        response = render(request, "refusal.html", context, status=error.status)
    if isinstance(error, ThrottledError):
        response["Retry-After"] = error.seconds
    return response
