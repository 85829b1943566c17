"""Results of identification in video."""

from typing import Literal

from pydantic import BaseModel, Field

from mien.schemas.common import Request
from mien.schemas.identification import FoundFace

VIDEO_BYTES = 100 * 2**20
FRAME_BYTES = 4 * 2**20
MIN_BURST_FRAME_COUNT, MAX_BURST_FRAME_COUNT = 2, 16

TrackState = Literal["pending", "matched", "unknown"]


class Track(FoundFace):
    """One person's visit. `box` is in the current frame, or, once the track has ended, in its best frame."""

    track_id: int = Field(examples=[1])
    state: TrackState = Field(description="`unknown` can still become `matched` while the track lasts.")
    start_seconds: float = Field(description="From the first frame of the video.", examples=[3.6])
    end_seconds: float = Field(description="When the person was last seen.", examples=[8.1])
    decided_seconds: float | None = Field(description="When the track got its `state`.", examples=[4.2])


class VideoIdentification(BaseModel):
    engine: str = Field(examples=["mslbp"])
    model: int = Field(examples=[3])
    duration_seconds: float = Field(description="The time of the last frame that was analyzed.", examples=[61.0])
    tracks: list[Track] = Field(description="By ascending `start_seconds`.")


class TrackedFrame(BaseModel):
    """The answer to one frame of a live session."""

    seconds: float
    width: int
    height: int
    tracks: list[Track] = Field(description="The people in this frame.")
    ended_tracks: list[Track] = Field(description="The final result of each track that has just ended.")


class LiveStart(Request):
    """The first message of a live session."""

    key: str
    top_k: int = Field(5, ge=1, le=100)
    liveness: bool = False


class LiveControl(Request):
    """A text message between frames."""

    seconds: float | None = Field(None, ge=0, le=10**9, description="The time of the next frame, if not the present.")
    end: bool = Field(False, description="End every track, answer with them, and close the connection.")
