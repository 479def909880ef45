"""Small loops for compiled code. numba takes seconds to compile its own sorts, and assignment to a slice."""

import numpy as np

from qe_data.runtime.compiling import register_subroutine


@register_subroutine
def copy_into(target: np.ndarray, values: np.ndarray) -> None:
    """Copy `values` to the start of `target`."""
    for index in range(len(values)):
        target[index] = values[index]


@register_subroutine
def find_sorted_index(value: int, sorted_values: np.ndarray) -> int:
    """Return the index of `value` in the ascending `sorted_values`, or -1."""
    low, high = 0, len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sorted_values[middle] < value else (low, middle)
    return low if low < len(sorted_values) and sorted_values[low] == value else -1


@register_subroutine
def sort_distinct(values: np.ndarray) -> np.ndarray:
    """Return the distinct `values` in ascending order. This is an in-place insertion sort, for short arrays."""
    count = 0
    for value in values:
        position = count
        while position and values[position - 1] > value:
            position -= 1
        if not position or values[position - 1] != value:
            for index in range(count, position, -1):
                values[index] = values[index - 1]
            values[position], count = value, count + 1
    return values[:count]


@register_subroutine
def summarise_values(values: np.ndarray) -> tuple[float, float, float, int]:
    """Return the sum of `values`, the largest, the second largest (0 if there is none), and the largest's index."""
    total, max_index, second_largest = 0.0, 0, -np.inf
    for index in range(len(values)):
        total += values[index]
        if values[index] > values[max_index]:
            max_index, second_largest = index, values[max_index]
        elif index != max_index:
            second_largest = max(second_largest, values[index])
    return total, values[max_index], second_largest if len(values) > 1 else 0.0, max_index


@register_subroutine
def strip_padding(indices: np.ndarray) -> np.ndarray:
    """Return the `indices` before the first -1."""
    count = 0
    while count < len(indices) and indices[count] >= 0:
        count += 1
    return indices[:count]
