"""Whether a request's faces need a passive liveness check, and under which policy."""

from anyio import to_thread

from mien.errors import InvalidRequest
from mien.store.records import CollectionRecord
from mien.vision.liveness.passive import LivenessCheck, LivenessDetector, LivenessPolicy


async def select_probe_check(
    detector: LivenessDetector, collection: CollectionRecord | None, is_requested: bool, *, cropped: bool = False
) -> LivenessCheck | None:
    """Return the check of a face that may be matched, if it needs one. No request can waive `require_liveness`."""
    if is_requested or (collection and collection.require_liveness):
        return await load_check(detector, collection, cropped=cropped)
    return None


async def load_check(
    detector: LivenessDetector, collection: CollectionRecord | None, *, cropped: bool = False
) -> LivenessCheck:
    """Return the check under the calibration of `collection`. Raises InvalidRequest or ModelUnavailable."""
    if cropped:
        raise InvalidRequest(
            "cropped: liveness was requested, or the collection has require_liveness, and it cannot be checked on a "
            "cropped face. Send the whole camera frame without cropped=true."
        )
    policy = get_policy(collection) if collection else LivenessPolicy()
    return (
        detector.create_check(policy) if detector.is_loaded else await to_thread.run_sync(detector.create_check, policy)
    )


def get_policy(collection: CollectionRecord) -> LivenessPolicy:
    return LivenessPolicy(collection.liveness_threshold, collection.liveness_classifier)
