"""The options of the checks. `qe check`, `qe score` and `qe serve` share them."""

from dataclasses import dataclass

from qe_data.llm import JudgeOptions
from qe_data.runtime.options import option


@dataclass(frozen=True, kw_only=True)
class CheckOptions(JudgeOptions):
    """Checks."""

    terms: list[str] = option([], "A termbase: TBX, or a table. May be repeated.", reads=True)
    style: str | None = option(None, "A YAML file of your own rules for each language.", reads=True)
    encoder: str | None = option(None, "Also judge meaning with a model: base, small, or any that `qe score` loads.")
    checks: list[str] = option(
        [], "Change checks, as in spelling=off,name=critical, or add your own as package.module:Class. May be repeated."
    )
