"""What augmentation can be told. `qe augment` and recipes share these options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qe_data.runtime.options import option

PAPER_BT_MODELS = ["facebook/wmt19-en-de", "facebook/wmt19-de-en"]


@dataclass(frozen=True)
class AugmentOptions:
    """Augmentation."""

    methods: str | None = option(
        None,
        "Source-side methods, each adding a row for each row: wss,pss,as,rs,rd,sms,gss,cwi,cws,bt,dp; copy, a control; "
        "nlpaug.word.CLASS; or package.module:Class. rs+rd applies one after the other.",
    )
    edit_rate: float = option(0.3, "The share of words to edit: at least one word and at most ten.", least=0, most=1)
    keep_unchanged: bool = option(False, "Add a row even where a method could not change the source.")
    terms: Path | None = option(None, "A file of terms that are never edited, one a line.", reads=True)
    wordnet: Path | None = option(None, "For wss and as: WordNet's dict folder, or NLTK's wordnet.zip.", reads=True)
    ppdb: Path | None = option(None, "For pss: a PPDB file.", reads=True)
    glove: Path | None = option(None, "For gss: GloVe vectors, as text.", reads=True)
    misspellings: Path | None = option(
        None, "For sms: on each line a word, then its misspellings. Unset, nlpaug's list.", reads=True
    )
    fill_model: str = option("FacebookAI/roberta-base", "For cwi and cws: a masked language model.")
    bt_models: list[str] = option(PAPER_BT_MODELS, "For bt: the translation models there and back.", several=True)
    bt_prefixes: list[str] = option(["", ""], "For bt: what each model wants before its input.", several=True)
    dp_model: str | None = option(None, "For dp: a local instruction model, or the endpoint's name for one.")
    dp_endpoint: str | None = option(None, "For dp: an OpenAI-compatible base URL. Sources are sent to it.")
    dp_concurrency: int = option(4, "For dp: requests in flight at once.", least=1)
    nlpaug_arguments: dict[str, Any] = option({}, "For an nlpaug class: its arguments, as a mapping.")
    cache_dir: Path | None = option(None, "Keep the answers of bt and dp here, for later runs.")
