"""Describes each route's answer by its return type, which ninja does not read."""

from collections.abc import Iterable
from inspect import isclass
from types import NoneType
from typing import Any, get_type_hints

from django.http import HttpResponseBase
from ninja import NinjaAPI, Router
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from poolweb.api.errors import JSON

# Keeps these apart from ninja's own schemas, where another class may have the same name.
PREFIX = "answers."
MODE: JsonSchemaMode = "serialization"


def describe_answers(schema: dict[str, Any], api: NinjaAPI, routers: Iterable[Router]) -> None:
    adapters = [
        (api.get_openapi_operation_id(operation), MODE, TypeAdapter(answer))
        for router in routers
        for path in router.path_operations.values()
        for operation in path.operations
        if _is_json(answer := get_type_hints(operation.view_func)["return"])
        and not any(map(isclass, operation.response_models.values()))
    ]
    template = f"#/components/schemas/{PREFIX}{{model}}"
    described, shared = TypeAdapter.json_schemas(adapters, ref_template=template)
    schema["components"]["schemas"] |= {
        PREFIX + name: each for name, each in shared["$defs"].items()
    }
    for operations in schema["paths"].values():
        for operation in operations.values():
            if found := described.get((operation["operationId"], MODE)):
                operation["responses"][200]["content"] = {JSON: {"schema": found}}


def _is_json(answer: object) -> bool:
    return not (isclass(answer) and issubclass(answer, HttpResponseBase | NoneType))
