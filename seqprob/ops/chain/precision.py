"""When a step of the recursion may be a matrix product in the inputs' precision.

Charts are float64. A step subtracts the chart's maximum and each column's best transition, and
multiplies in float32 if the inputs are float32. A state whose every source lies far behind the
leader then underflows in a sum, or loses digits in a max. Such a product is below the floor, and
the kernels compute it again from the chart in log space.
"""

import math


def log_floor(itemsize: int, best: bool) -> float:
    """In nats, the least trustworthy product of floats of `itemsize` bytes; in max if `best`."""
    if best:
        return -64.0 if itemsize == 4 else -math.inf
    # Thousands of flushed terms stay below the last digit, and 1 / floor is far from overflow.
    return -55.0 if itemsize == 4 else -620.0
