"""Named state for kernels.

All that a detector knows, its memories aside, is one numpy record made of each module's own. So a kernel
takes one argument a concept and counts no references, a blank detector is all zeros, and saving is one copy.
"""

from typing import Any

import numpy as np

from streamattn.jit import kernel

Record = Any  # fields are attributes, compiled or not

# For kernels that only other kernels call: leaving out the wrappers halves their compile time.
part = kernel(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
# Numba optimises a kernel again inside each caller, so a large one with a single caller is pasted into it.
once = kernel(inline="always")


def record(**fields: Any) -> np.dtype[Any]:
    """Each field is a type, or a type and a shape."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


@part
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@part
def middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))
