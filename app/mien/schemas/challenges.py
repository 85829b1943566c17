"""Active liveness: a challenge of head turns, and the result of its recording."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from mien.schemas.analysis import PhotoComparison
from mien.schemas.common import Box, Reason, Request
from mien.schemas.identification import PUBLIC_METADATA_FIELD
from mien.schemas.liveness import LIVENESS_FIELD, Liveness

DEFAULT_STEP_COUNT, MAX_STEP_COUNT = 4, 8

Step = Literal["left", "right"]


class NewChallenge(Request):
    step_count: int = Field(
        DEFAULT_STEP_COUNT,
        ge=DEFAULT_STEP_COUNT,
        le=MAX_STEP_COUNT,
        description="Each step halves the chance that an earlier recording fits.",
    )


class Challenge(BaseModel):
    id: str
    steps: list[Step] = Field(
        description="Starting face-on, the person turns to their own left or right, and back, for each step."
    )
    expires_at: datetime


class ChallengeResult(BaseModel):
    is_live: bool
    match: str | None = Field(
        description="The matched person's id. Null unless the face is live; with `person`, that id or null.",
        examples=["e-1042"],
    )
    reason: Reason | None = Field(
        description="`no_face`, `presentation_attack`, `wrong_turns`, `face_changed`, or a reason of `identify`. "
        "Null for a match, and for a live, unknown person.",
        examples=[None],
    )
    observed_steps: list[Step]
    box: Box | None = Field(description="The face in the frame that was matched.")
    liveness: Liveness | None = LIVENESS_FIELD
    metadata: dict[str, Any] | None = PUBLIC_METADATA_FIELD
    comparison: PhotoComparison | None = Field(
        None, description="The live face against `reference`. Null without that field, or unless the face is live."
    )
