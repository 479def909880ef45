"""Products in int8 by oneDNN, which torch brings along. It has kernels for AVX2, AVX-512 and Arm."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

_MAX_WEIGHT = 127
_TYPICAL_ROW_COUNT = 512


class Int8Product:
    """Unsigned codes times signed weights, of which each row has its own step. The result is in floating point."""

    def __init__(self, weights: Tensor, steps: Tensor) -> None:
        self.weights = torch.ops.onednn.qlinear_prepack(weights, [_TYPICAL_ROW_COUNT, weights.shape[1]])
        self.steps, self.zeros = steps, torch.zeros(len(steps), dtype=torch.int64)

    def __call__(self, codes: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise.default(
            codes, 1.0, 0, self.weights, self.steps, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )


def _create_extreme_product(weight: int, size: int) -> Callable[[], Tensor]:
    product = Int8Product(torch.full((size, size), weight, dtype=torch.int8), torch.ones(size))
    return partial(product, torch.full((size, size), 255, dtype=torch.uint8))


@cache
def _can_saturate() -> bool:
    size = 64
    return not (_create_extreme_product(_MAX_WEIGHT, size)() == _MAX_WEIGHT * 255 * size).all()


def compute_quantisation_steps(weights: Tensor) -> Tensor:
    """Return the smallest quantisation step for each row of `weights` that does not saturate.

    Without VNNI, the products of two neighbouring weights are added in 16 bits. So their sum must be in range too.
    """
    largest = weights.abs().amax(1)
    if _can_saturate():
        largest = torch.maximum(largest, (weights[:, :-1:2] + weights[:, 1::2]).abs_().amax(1))
    return largest.clamp(min=1e-12) / _MAX_WEIGHT


def _measure_min_seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def has_int8() -> bool:
    """On other CPUs than those with AVX2, a build may lack the product, or have only a very slow one."""
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        return True
    try:
        floats = torch.ones(256, 256)
        return _measure_min_seconds(_create_extreme_product(63, len(floats))) < _measure_min_seconds(
            lambda: floats @ floats
        )
    except AttributeError, RuntimeError:
        return False
