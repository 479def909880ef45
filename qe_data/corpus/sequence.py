"""A hidden Markov model of which source each row's target belongs to, since misalignments often come in runs."""

import numpy as np

from qe_data.runtime.compiling import compile_kernel

ALIGNED, UNRELATED, NEXT, PREVIOUS = range(4)
STATE_COUNT = 4
SOURCE_OFFSETS = {NEXT: 1, PREVIOUS: -1}
# Added to the transition counts of a corpus. They are all that a corpus of a few rows has.
_PRIOR_COUNTS = np.array([[38.4, 1.0, 0.3, 0.3], [3.4, 0.4, 0.1, 0.1], [0.9, 0.1, 1.5, 0.5], [1.3, 0.1, 0.1, 1.5]])
_ITERATION_COUNT = 15


@compile_kernel
def _run_forward_backward(likelihoods: np.ndarray, transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior of each state of each row, and the expected count of each transition."""
    row_count = len(likelihoods)
    forward, backward = np.zeros((row_count + 1, STATE_COUNT)), np.zeros((row_count + 1, STATE_COUNT))
    scales, counts = np.zeros(row_count), np.zeros((STATE_COUNT, STATE_COUNT))
    forward[0, ALIGNED] = 1
    for row in range(row_count):
        for state in range(STATE_COUNT):
            for before in range(STATE_COUNT):
                forward[row + 1, state] += forward[row, before] * transitions[before, state] * likelihoods[row, state]
            scales[row] += forward[row + 1, state]
        for state in range(STATE_COUNT):
            forward[row + 1, state] /= scales[row]
    for state in range(STATE_COUNT):
        backward[row_count, state] = 1
    for row in range(row_count - 1, -1, -1):
        for state in range(STATE_COUNT):
            for before in range(STATE_COUNT):
                weight = transitions[before, state] * likelihoods[row, state] * backward[row + 1, state] / scales[row]
                backward[row, before] += weight
                counts[before, state] += forward[row, before] * weight
            forward[row + 1, state] *= backward[row + 1, state]
    return forward[1:], counts


def compute_posteriors(log_likelihoods: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the probability of each state of consecutive rows, [rows, states], given their `log_likelihoods`."""
    return _run_forward_backward(np.exp(log_likelihoods), transitions)[0]


def fit_transitions(log_likelihoods: np.ndarray) -> np.ndarray:
    """Return the transition probabilities, [from, to], by the Baum-Welch algorithm."""
    likelihoods, counts = np.exp(log_likelihoods), _PRIOR_COUNTS
    for _ in range(_ITERATION_COUNT):
        counts = _PRIOR_COUNTS + _run_forward_backward(likelihoods, counts / counts.sum(1, keepdims=True))[1]
    return counts / counts.sum(1, keepdims=True)
