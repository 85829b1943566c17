"""Array type aliases, and the argument normalization that numba kernels need."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float32]
type ByteArray = NDArray[np.uint8]
type Histograms = NDArray[np.float32]  # (blocks, bins) for one face, or (faces, blocks, bins)


def make_read_only[Number: np.generic](array: NDArray[Number]) -> NDArray[Number]:
    """Return a C-contiguous view that cannot be written. numba compiles a kernel again for each kind of array."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
