"""The plan of an import, for a caller that holds the files itself."""

from typing import Any

from pydantic import BaseModel, Field


class ImportEntry(BaseModel):
    file: str = Field(description="One of `files`. For a row that has no image, the roster's name and line.")
    person: str
    metadata: dict[str, Any]
    code: str | None = Field(description="Why this entry must not be enrolled. Null if it should be.")
    detail: str | None
    is_skipped: bool = Field(description="The entry was never meant for enrollment, so leaving it out is no failure.")


class ImportPlan(BaseModel):
    entries: list[ImportEntry]
    columns: list[str] = Field(description="The roster's columns, as written.")
    metadata_columns: list[str] = Field(description="The keys under which columns are stored as metadata.")
