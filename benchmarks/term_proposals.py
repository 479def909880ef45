"""The terms that `qe terms` proposes, and their flags on held-out human translations.

`term_proposals.py DATA CACHE_DIRECTORY CORPUS... [--show N]`. The last tenth of each corpus is held out. `--show`
prints a random sample of the proposals, to be read.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

from filter_corpora import TEST_CORPORA, TUNING_CORPORA, load_corpus

from qe_data import Checker, CheckOptions, propose_terms, write
from qe_data.corpus.termbase_output import write_termbase
from qe_data.io.tables import RowTable

_MAX_HELD_OUT_ROWS = 1500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--show", type=int, default=0)
    parser.add_argument("--max_entries", type=int)
    arguments = parser.parse_args()
    for name in arguments.corpora:
        lp = (TUNING_CORPORA | TEST_CORPORA)[name][0]
        pairs = load_corpus(name, arguments.data, arguments.cache_directory)[: arguments.max_entries]
        split = len(pairs) * 9 // 10
        src, mt = map(list, zip(*pairs[split:][:_MAX_HELD_OUT_ROWS], strict=True))
        with tempfile.TemporaryDirectory() as directory:
            memory, termbase = Path(directory, "memory.jsonl"), Path(directory, "terms.tbx")
            write(RowTable([{"src": source, "tgt": target, "lp": lp} for source, target in pairs[:split]]), memory)
            start = time.process_time()
            terms = propose_terms(memory)
            seconds = time.process_time() - start
            write_termbase(terms, termbase)
            checker = Checker(CheckOptions(terms=[str(termbase)]), lp=lp)
            flags = checker({"src": src, "mt": mt})["qe_flags"]
            # Without a translation, a row is flagged if its source has a term.
            control_flags = checker({"src": src, "mt": ["-"] * len(src)})["qe_flags"]
        flag_rate, coverage = (sum("term" in row for row in rows) / len(src) for rows in (flags, control_flags))
        print(
            f"{name}: {len(terms):,} terms ({sum(' ' in term.src for term in terms):,} of several words) from "
            f"{split:,} entries in {seconds:.1f} CPU s. Of {len(src):,} held-out rows, {coverage:.0%} have a term "
            f"and {flag_rate:.1%} are flagged."
        )
        for term in random.Random(0).sample(terms, min(arguments.show, len(terms))):
            print(f"  {term.src} = {term.tgt} {term.tgt_count}/{term.src_count} {term.rivals or ''}")


if __name__ == "__main__":
    main()
