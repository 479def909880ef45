"""The options of `qe filter` that decide its verdicts."""

from dataclasses import dataclass

from qe_data.checks.check_options import CheckOptions
from qe_data.runtime.options import option


@dataclass(frozen=True, kw_only=True)
class FilterOptions(CheckOptions):
    """Checks."""

    max_loss: float = option(
        0.025,
        "The share of sound pairs that may be rejected as misaligned, by the filter's own estimate. 0 rejects none.",
        least=0,
        most=0.5,
    )
