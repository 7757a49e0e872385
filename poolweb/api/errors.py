"""The API's one form of error, also for the refusals that come before any route."""

import json
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from pydantic import BaseModel, Field

JSON = "application/json"
SENTENCES = {
    400: "The request was too large or malformed, or its host is not in POOLWEB_ALLOWED_HOSTS.",
    404: "There is no such route. /api/docs lists them.",
    500: "Something failed on the server, whose log has the cause.",
}


class Error(BaseModel):
    """Every answer with a status of 400 or more. Details are there only where they are known."""

    error: str = Field(description="A sentence for a person")
    field: str | None = Field(None, description="The input to blame")
    file: str | None = None
    line: int | None = None
    text: str | None = Field(None, description="The expression to blame")
    offset: int | None = Field(None, description="The place in `text`")
    preview: dict[str, Any] | None = Field(None, description="Of an edit that needs `confirmed`")


def in_error_format(request: HttpRequest, response: HttpResponseBase) -> None:
    """Rewrites the body of a refusal that Django or ninja made."""
    status = response.status_code
    if status < 400 or not isinstance(response, HttpResponse):
        return
    if response.get("Content-Type", "").startswith(JSON):
        return
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        sentence = f"This route takes {response['Allow']}, not {request.method}."
    else:
        sentence = SENTENCES.get(status, f"{response.reason_phrase}.")
    response.content = json.dumps({"error": sentence})
    response["Content-Type"] = JSON
    response["Content-Length"] = len(response.content)


def describe_errors(schema: dict[str, Any]) -> None:
    """Adds the error to every operation of an OpenAPI schema."""
    schema["components"]["schemas"]["Error"] = Error.model_json_schema()
    content = {JSON: {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operations in schema["paths"].values():
        for operation in operations.values():
            operation["responses"]["default"] = {"description": "An error", "content": content}
