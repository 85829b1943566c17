"""The OpenAPI document."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.constants import REF_TEMPLATE
from fastapi.openapi.utils import get_openapi

from mien.api.problems import list_error_codes
from mien.schemas import Problem


def build_openapi_schema(app: FastAPI) -> dict[str, Any]:
    schema = app.openapi_schema = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    components = schema["components"]["schemas"]
    components["Problem"] = Problem.model_json_schema(ref_template=REF_TEMPLATE)
    # An enumeration in the document only: the Python client must be able to read a later server's codes.
    components["Problem"]["properties"]["code"]["enum"] = list_error_codes()
    body_schemas = [
        content["schema"]
        for path in schema["paths"].values()
        for operation in path.values()
        for content in operation.get("requestBody", {}).get("content", {}).values()
    ]
    for owner in (components["Problem"], *body_schemas):
        for name, definition in owner.pop("$defs", {}).items():
            components.setdefault(name, definition)
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return schema
