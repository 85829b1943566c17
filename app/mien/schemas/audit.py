"""The audit log."""

from datetime import datetime

from pydantic import BaseModel, Field


class AuditEntry(BaseModel):
    id: int
    at: datetime
    key_id: int | None
    key_name: str
    action: str = Field(examples=["enrol"])
    collection: str | None
    person: str | None = Field(description="Null after the person is erased or merged into another.")
    subject: int | None = Field(description="The id of the affected face, model or API key.")
