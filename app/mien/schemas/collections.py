"""Collections and their threshold calibration."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mien.schemas.common import Request
from mien.schemas.fields import CollectionName, Text
from mien.schemas.liveness import DEFAULT_LIVENESS_THRESHOLD, LivenessClassifier

MAX_DISTANCE = 100

Rate = Annotated[float, Field(ge=1e-6, le=0.5)]
Distance = Annotated[float, Field(ge=0, le=MAX_DISTANCE)]
Days = Annotated[float, Field(gt=0, le=36_500)]


class CollectionOptions(BaseModel):
    """The settings that a collection's row stores unchanged, and that its archive carries."""

    retention_days: Days | None = Field(
        None, description="A person without an `expires_at` expires this many days after they were added."
    )
    event_retention_days: Days = Field(30, description="Events are deleted after this many days.")
    record_searches: bool = Field(False, description="Record an event for each face in a search or a verification.")
    event_images: bool = Field(False, description="Store the face's crop with each face event.")
    require_liveness: bool = Field(False, description="Match only faces that pass the passive liveness check.")
    liveness_threshold: float = Field(
        DEFAULT_LIVENESS_THRESHOLD, gt=0, le=1, description="The lowest liveness score of a live face."
    )
    liveness_classifier: LivenessClassifier | None = Field(
        None, description="The texture classifier that `mien liveness calibrate` fitted to the camera, if any."
    )
    public_metadata_keys: list[Text] = Field(
        default_factory=list, max_length=64, description="The metadata keys that a match returns, to any role."
    )


class Calibration(BaseModel):
    method: Literal["prior", "gallery", "fixed"]
    basis: str = Field(description="A human-readable explanation of how the threshold was chosen.")
    sample: int = Field(description="The number of people whose non-mated distances were measured.")
    expected_fpir: float | None = Field(
        description="The estimated false positive identification rate. Null if there is too little data."
    )
    expected_fnir: float | None = Field(
        description="The estimated false negative identification rate. Null until enough people have two faces."
    )


class Collection(CollectionOptions):
    name: str
    engine: str
    model: int = Field(description="The id of the active model.")
    people: int = Field(description="The number of people.")
    faces: int = Field(description="The number of enrolled faces.")
    target_fpir: float
    target_fmr: float
    threshold: float | None = Field(description="The identification threshold. Null only if `error` is set.")
    verify_threshold: float | None = Field(
        description="The verification threshold for a person with one face. It is stricter with more faces."
    )
    calibration: Calibration | None
    error: str | None = Field(description="Why this server process cannot search the collection at present.")
    created_at: datetime
    skipped_people: int | None = Field(
        None, description="Only from a restore: the number of people who were erased or have expired since the export."
    )


class NewCollection(Request, CollectionOptions):
    name: CollectionName
    engine: Literal["mslbp", "neural"] = "mslbp"
    target_fpir: Rate = Field(
        0.01, description="False positive identification rate: the fraction of non-mated searches that may match."
    )
    target_fmr: Rate = Field(
        0.001, description="False match rate: the fraction of impostor attempts that `verify` may accept."
    )


class CollectionChange(Request, CollectionOptions):
    target_fpir: Rate | None = None
    target_fmr: Rate | None = None
    threshold: Distance | None = Field(
        None, description="A fixed identification threshold for the active model. Null restores calibration."
    )
    verify_threshold: Distance | None = Field(
        None, description="A fixed verification threshold for the active model. Null restores calibration."
    )
