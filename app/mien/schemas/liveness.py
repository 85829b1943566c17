"""Results of presentation attack detection."""

from typing import Annotated

from pydantic import BaseModel, Field

from mien.schemas.common import Reason

DEFAULT_LIVENESS_THRESHOLD = 0.5

# 355 little-endian float32 values in base64: a weight for each color LBP feature, then the bias.
LivenessClassifier = Annotated[str, Field(pattern="^[A-Za-z0-9+/]+==$", min_length=1896, max_length=1896)]


class Liveness(BaseModel):
    score: float | None = Field(
        description="From 0 (an attack) to 1 (bona fide). Null if the face cannot be checked.", examples=[0.97]
    )
    is_live: bool
    reason: Reason | None = Field(
        None,
        description="Why the face is not live: `presentation_attack`; or, without a score, `too_close`, `too_small` "
        "or `no_color`.",
        examples=[None],
    )


LIVENESS_FIELD = Field(None, description="Null unless `liveness` was requested, or the collection requires it.")
