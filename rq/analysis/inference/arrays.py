"""Names for numpy's arrays."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]  # NaN where there is no value
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
