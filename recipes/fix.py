"""Score translations, and suggest a verified correction where there is one: from findings, past edits and matches."""

from collections.abc import Sequence
from dataclasses import dataclass

from qe_data.io.columns import ReadOptions
from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_models.pipeline.score_options import ScoreOptions
from qe_recipes import configuration
from qe_recipes.console import command
from qe_recipes.files import FileOptions
from qe_recipes.score import HandBackOptions, finish_job, open_job, prepare_output
lazy from qe_data.io.tables import iter_table_rows
lazy from qe_models.corrections.fixing import Fixer, record_suggestions, summarise_suggestions
lazy from qe_models.pipeline import sharding
lazy from qe_models.pipeline.summary import summarise_job
lazy from qe_models.workflow.job_summary import attach_summary


@dataclass(frozen=True)
class FixOptions(HandBackOptions):
    """Handing the job back."""

    apply: bool = option(False, "Write each suggestion into the translation, as a draft.", switch=True)


@command
def main(argv: Sequence[str] | None) -> None:
    options, files, hand_back, read_options = configuration.parse_options(
        "fix", __doc__, [ScoreOptions, FileOptions, FixOptions, ReadOptions], argv
    )
    output = prepare_output(files, hand_back, options, hand_back.apply)
    if output.is_submission:
        raise InputError(f"{files.output}: a WMT submission cannot hold suggestions; write .jsonl or .tsv")
    with open_job(options, files, hand_back, read_options, output) as (scorer, rows, executor):
        fixer = Fixer.from_scorer(scorer)
        plan, fixed = fixer.fix_job(rows, hand_back.apply, executor.scratch_directory)
        if sharding.is_main_process():
            summary = "\n".join([*summarise_suggestions(fixed, hand_back.apply), summarise_job(fixer, plan, fixed)])
            fixed = attach_summary(fixed, summary)
            output.write(fixed, None, read_options)
            record_suggestions(iter_table_rows(fixed), fixer, files.output)
            finish_job(fixer, fixed, "Wrote %d rows to %s.", summary, files, hand_back, output)


if __name__ == "__main__":
    main()
