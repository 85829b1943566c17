"""How much more alike two faces are around the edge than in the middle, by the starter's cells.

One person's images are alike all over. Two people in the same wig or hairnet are alike only where it is. Unlike the
condition networks, this measure needs no example of the object.
"""

import numpy as np

from mien.arrays import FloatArray
from mien.engines.mslbp.descriptor import CELL_COLUMNS, CELL_COUNT, CELL_ROWS
from mien.engines.mslbp.engine import Mslbp
from mien.imaging.crop import Crop

_ROWS, _COLUMNS = np.indices((CELL_ROWS, CELL_COLUMNS)).reshape(2, CELL_COUNT)  # Rows 4 and 5 hold the eyes.
_OUTER_REGIONS = (
    *(row_count > _ROWS for row_count in (2, 3, 4)),  # The forehead.
    *(CELL_ROWS - row_count <= _ROWS for row_count in (2, 3)),  # The jaw.
    (_ROWS >= 10) & (_COLUMNS >= 2),  # The mouth and the chin.
    _COLUMNS == 0,  # The outline.
)
_INNER_REGIONS = tuple((np.abs(_ROWS - center) <= 1) & (_COLUMNS > 0) for center in range(4, 11))
_OUTER_WEIGHTS, _INNER_WEIGHTS = (
    np.array([region / region.sum() for region in regions], np.float32) for regions in (_OUTER_REGIONS, _INNER_REGIONS)
)
_MIN_NORM = 1e-20


def measure_region_contrast(first: Crop, second: Crop) -> float:
    """Return the highest mean cosine of an outer region's cells, minus the highest of an inner region's."""
    cosines = np.vecdot(_compute_cell_directions(first), _compute_cell_directions(second)).mean(axis=0)
    return float((_OUTER_WEIGHTS @ cosines).max() - (_INNER_WEIGHTS @ cosines).max())


def _compute_cell_directions(crop: Crop) -> FloatArray:
    """Return the (2, CELL_COUNT, components) whitened unit vectors of the left and the right half."""
    starter = Mslbp().load_starter_model()
    sums, differences = starter.analyze_crop(crop).coordinates
    halves = np.reshape([sums + differences, sums - differences], (2, CELL_COUNT, -1))
    whitened = halves / starter.block_projection.deviations
    return np.asarray(whitened / np.maximum(np.linalg.norm(whitened, axis=2, keepdims=True), _MIN_NORM))
