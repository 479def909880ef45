"""The available checks: the built-in ones, those that an option loads, and the user's own."""

from qe_data.checks import memory, rules, terms
from qe_data.checks.check_options import CheckOptions
from qe_data.checks.conventions import HabitCheck, StyleCheck
from qe_data.checks.findings import INCONSISTENT, SEVERITIES, Severity
from qe_data.checks.interface import Check, Kind
from qe_data.checks.overruling import CloseMatchReview, TermbaseReview
from qe_data.runtime.errors import InputError, build_unknown_name_error, import_subclass

BUILT_IN_CHECKS: tuple[type[Check], ...] = (
    *rules.CHECKS,
    *terms.CHECKS,
    StyleCheck,
    HabitCheck,
    *memory.CHECKS,
    CloseMatchReview,
    TermbaseReview,
)
# By the field of CheckOptions that enables it. They need heavy libraries, so they are loaded like a user's check.
MODEL_CHECK_PATHS = {"encoder": "qe_models.checks.meaning:MeaningCheck", "judge": "qe_models.checks.judge:JudgeCheck"}
NOT_JUDGED = "not_judged"
MODEL_FLAGS = ("unfamiliar", "unseen_pair", "input_cut")  # scoring adds these to rows that the model cannot judge
# Kinds that the pipeline reports, and kinds of the model checks, which users may configure without loading them.
PIPELINE_KINDS = {
    INCONSISTENT: Kind("minor", 0.0),
    **dict.fromkeys((NOT_JUDGED, *MODEL_FLAGS), Kind("major", 0.0)),
}
MODEL_KINDS = ("meaning", "judge")


def import_check(path: str) -> type[Check]:
    """Import the check at `path`, which has the form `package.module:Class`, and validate its declarations."""
    check_class: type[Check] = import_subclass(path, Check)
    kinds = check_class.kinds
    if not (kinds or check_class.revises) or not isinstance(kinds, dict):
        raise InputError(f"{path} declares no kinds; add a class attribute such as kinds = {{'my_kind': Kind()}}")
    for name, kind in kinds.items():
        if not (isinstance(name, str) and name.isidentifier() and name.islower() and name not in PIPELINE_KINDS):
            raise InputError(f"{path}: the kind {name!r} must be a lower-case identifier that is not reserved")
        if not (isinstance(kind, Kind) and kind.severity in SEVERITIES):
            raise InputError(f"{path}: kinds['{name}'] must be Kind('critical'), Kind('major') or Kind('minor')")
    return check_class


def _split_settings(options: CheckOptions) -> list[str]:
    return [setting for setting in ",".join(options.checks).replace(" ", "").split(",") if setting]


def import_check_classes(options: CheckOptions) -> list[type[Check]]:
    """Return the built-in checks and those that `options.checks` names by import path, without the model checks."""
    paths = [setting for setting in _split_settings(options) if ":" in setting]
    return list(dict.fromkeys([*BUILT_IN_CHECKS, *map(import_check, paths)]))


def parse_severities(options: CheckOptions) -> dict[str, Severity | None]:
    """Return the severity that `options.checks` gives each kind that it names. None means off."""
    declared_kinds = (kind for check_class in import_check_classes(options) for kind in check_class.kinds)
    kinds = dict.fromkeys([*declared_kinds, *MODEL_KINDS, *PIPELINE_KINDS])
    severities: dict[str, Severity | None] = {}
    for setting in (setting.lower() for setting in _split_settings(options) if ":" not in setting):
        kind, _, value = setting.partition("=")
        if kind not in kinds:
            raise build_unknown_name_error("check", kind, kinds)
        if value not in (*SEVERITIES, "off"):
            raise build_unknown_name_error(f"severity for {kind}", value, (*SEVERITIES, "off"))
        if kind == INCONSISTENT and value not in ("minor", "off"):
            raise InputError(f"{kind} depends on the rest of the job, so it cannot block a row; use minor or off")
        if kind == NOT_JUDGED and value in ("minor", "off"):
            raise InputError(f"{kind} always blocks a row; switch off the check that could not judge it instead")
        severities[kind] = next((severity for severity in SEVERITIES if severity == value), None)
    return severities
