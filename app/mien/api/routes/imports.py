"""Planning an import. The caller then enrolls the planned entries."""

from typing import Annotated, Literal

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, BeforeValidator, Field

from mien.api.auth import create_router
from mien.api.dependencies import get_limiters
from mien.api.forms import describe_form, parse_json_text, read_form
from mien.api.routes.parameters import build_json_response
from mien.import_plan.columns import RosterOptions
from mien.schemas.fields import Text
from mien.schemas.imports import ImportPlan
from mien.services.imports import Roster, plan_import

_MAX_BODY_BYTES = 4 * 2**20
_MAX_FILE_COUNT = 20_000

router = create_router("enrol", "/v1", "photos", max_body_bytes=_MAX_BODY_BYTES)


class PlanForm(BaseModel):
    """The optional fields are the options of `mien import`."""

    files: Annotated[list[Annotated[str, Field(max_length=1024)]], BeforeValidator(parse_json_text)] = Field(
        max_length=_MAX_FILE_COUNT, description="The member names of a ZIP archive."
    )
    archive_name: Text = ""
    by: Literal["folder", "top-folder", "file", "numbered-file"] | None = None
    roster: bytes | None = Field(None, description="A CSV file or an .xlsx workbook.")
    encoding: Text | None = None
    sheet: Text | None = None
    id_column: Text | None = None
    image_column: Text | None = None
    metadata_columns: Annotated[list[Text] | None, BeforeValidator(parse_json_text)] = None


@router.post("/imports/plan", name="plan_import", response_model=ImportPlan, openapi_extra=describe_form(PlanForm))
async def plan_archive_import(request: Request) -> Response:
    """Give each file a person and metadata, from its path or from a roster. Nothing is stored."""
    form = await read_form(request, PlanForm)
    options = RosterOptions(form.id_column, form.image_column, form.metadata_columns, form.sheet)
    roster = None if form.roster is None else Roster(form.roster, form.encoding, options)
    with get_limiters(request).import_plans.acquire_slot(request.state.key.id):
        return build_json_response(await run_in_threadpool(plan_import, form.files, form.archive_name, form.by, roster))
