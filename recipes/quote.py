"""Count a scored job's segments and source words by band, for each file and in all, and weight them by your rates."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_recipes import configuration
from qe_recipes.console import command, configure_logging, log
from qe_recipes.protection import protect_inputs
lazy from qe_data.io.tables import RowTable
lazy from qe_data.io.writing import write
lazy from qe_data.storage.outputs import write_json
lazy from qe_models.workflow import quote, workload
lazy from qe_models.workflow.rates import DEFAULT_RATES, read_rates


@dataclass(frozen=True)
class QuoteOptions(OverwriteOptions):
    """The quote."""

    scored: list[str] = option([], "What `qe score` wrote.", positional=True, required=True, reads=True)
    rates: Path | None = option(None, "A price or weight a word for each band: YAML, JSON or a table.", reads=True)
    light: float | None = option(None, "The worst score of a light post-edit. Unset, 0.3 for edit rates.")
    higher_is_better: bool | None = option(None, "The direction of the scores, for a file that does not say.")
    output: Path | None = option(None, "Also write the quote, as .xlsx, .csv, .tsv or .json.", short="-o", writes=True)
    json: bool = option(False, "Print JSON.", switch=True)


@command
def main(argv: Sequence[str] | None) -> None:
    options, read_options = configuration.parse_options("quote", __doc__, [QuoteOptions, ReadOptions], argv)
    configure_logging(not options.json)

    protect_inputs([options])
    rates = read_rates(options.rates, read_options.encoding) if options.rates else DEFAULT_RATES
    rows, name = workload.read_scored(options.scored, read_options), options.scored[0]
    light = quote.get_light_limit(rows, options.light, name)
    bands = quote.assign_bands(rows, light, workload.is_higher_better(rows, name, options.higher_is_better))
    totals = quote.compute_quote(rows, bands, rates, Path(name).name) | {
        "light": light,
        "calibrated": workload.is_calibrated(rows),
    }
    if options.output and options.output.suffix.lower() == ".json":
        write_json(totals, options.output)
    elif options.output:
        write(RowTable(quote.build_table_rows(totals)), options.output)
    print(json.dumps(totals, indent=2) if options.json else quote.format_quote(totals))
    log.info("A light post-edit has no flag, and scores no worse than %g.", light)
    if not totals["calibrated"]:
        log.info("Warning: the scores are not on your editors' scale, so light and full are a guess. See `qe update`.")
    if not options.rates:
        log.info("The rates are example weights, as shares of a new word's price. Give yours with --rates.")
