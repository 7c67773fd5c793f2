"""Every public function and command on several texts. `python -m benchmarks.survey` runs it.

As a group of the main benchmark, this times only how quickly the program starts.
"""

from .starting import rows

__all__ = ["rows"]
