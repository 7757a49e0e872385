"""The API's routes, and its one form of error: {"error": sentence}, with details where known."""

import logging
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import RequestDataTooBig
from django.db import OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema

from matchmaking.formats.errors import FormatError
from matchmaking.services.accounts.throttles import ThrottledError
from matchmaking.services.errors import BadExpressionError, InvalidError, ServiceError
from matchmaking.services.policy.edits import BadSettingError, UnconfirmedError
from poolweb.api import (
    accounts,
    agents,
    connections,
    enrolment,
    history,
    imports,
    job_edits,
    job_reasons,
    jobs,
    lint,
    machine_groups,
    machines,
    mail,
    outputs,
    playground,
    policy,
    pools,
    priorities,
    recipes,
    simulations,
    slot_reasons,
    submissions,
    templates,
)
from poolweb.api.answers import describe_answers
from poolweb.api.common import UserToken
from poolweb.api.errors import describe_errors
from poolweb.api.json_body import BadJsonError, StrictParser

logger = logging.getLogger(__name__)

MAX_SENTENCE = 4000
DESCRIPTION = """
Make a token on your [account page](/account/), and give it to **Authorize** to try the routes.

A list is `{"items": [...], "next": N}`: pass `after=N` for the next page, until `next` is null.
An error is `{"error": "sentence"}`, with details where they are known.
"""


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        describe_answers(schema, self, (router for _, router in self._routers))
        describe_errors(schema)
        return schema


api = Api(
    title="poolweb",
    version=version("poolweb"),
    description=DESCRIPTION,
    auth=UserToken(),
    parser=StrictParser(),
    # Swagger UI would otherwise send the schema's address to a validator on the internet.
    docs=Swagger(settings={"validatorUrl": None, "docExpansion": "none", "filter": True}),
    docs_decorator=login_required,
)
# Routes are tried in order, and most requests are reports.
api.add_router("agent", agents.router)
for module in (
    *(pools, history, priorities, imports, connections, accounts),
    *(machines, enrolment, machine_groups, slot_reasons),
    *(jobs, job_edits, job_reasons, outputs, submissions, templates, mail),
    *(policy, lint, playground, recipes, simulations),
):
    api.add_router("", module.router)


def refusal(status: int, sentence: str, **details: object) -> HttpResponse:
    if len(sentence) > MAX_SENTENCE:  # It quotes a huge input.
        sentence = f"{sentence[: MAX_SENTENCE // 2]}…{sentence[-MAX_SENTENCE // 2 :]}"
    known = {name: value for name, value in details.items() if value is not None}
    return JsonResponse({"error": sentence, **known}, status=status)


@api.exception_handler(ServiceError)
def service_refused(request: HttpRequest, error: ServiceError) -> HttpResponse:
    details: dict[str, object] = {}
    if isinstance(error, InvalidError):
        details |= {"field": error.field}
    if isinstance(error, BadSettingError | BadExpressionError):
        details |= {"text": error.text, "offset": error.offset}
    if isinstance(error, UnconfirmedError):
        details |= {"preview": asdict(error.preview)}
    response = refusal(error.status, str(error), **details)
    if isinstance(error, ThrottledError):
        response["Retry-After"] = error.seconds
    return response


@api.exception_handler(FormatError)
def file_refused(request: HttpRequest, error: FormatError) -> HttpResponse:
    return refusal(400, str(error), file=error.place.file, line=error.place.line)


@api.exception_handler(ValidationError)
def request_malformed(request: HttpRequest, error: ValidationError) -> HttpResponse:
    first = error.errors[0]
    skipped = 2 if first["loc"][0] == "body" else 1
    field = ".".join(map(str, first["loc"][skipped:])) or "body"
    return refusal(400, f"{field}: {first['msg']}", field=field)


@api.exception_handler(AuthenticationError)
def token_refused(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    return refusal(401, "The API token is missing or not valid. Make one on your account page.")


@api.exception_handler(OperationalError)
def database_away(request: HttpRequest, error: OperationalError) -> HttpResponse:
    logger.warning("The database cannot be used: %s", error)
    return refusal(503, "The server cannot use its database just now.")


@api.exception_handler(Http404)
def thing_missing(request: HttpRequest, error: Http404) -> HttpResponse:
    return refusal(404, "There is no such thing.")


@api.exception_handler(HttpError)
def request_unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, RequestDataTooBig):
        return refusal(413, "The request is too large.")
    if isinstance(error.__cause__, BadJsonError):
        return refusal(400, str(error.__cause__))
    return refusal(error.status_code, f"{error}.")
