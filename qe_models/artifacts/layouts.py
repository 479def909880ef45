"""Which segments a model reads, and in which order."""

LAYOUTS = {
    "src-mt": ("src", "mt"),
    "src-mt-fmsrc": ("src", "mt", "fm_src"),
    "src-mt-fmtgt": ("src", "mt", "fm_tgt"),
    "src-fmsrc": ("src", "fm_src"),
    "src-fmtgt": ("src", "fm_tgt"),
    "src-fmsrc-fmtgt": ("src", "fm_src", "fm_tgt"),
    "mt-src": ("mt", "src"),  # CometKiwi's order
}


def reads_match(layout: str) -> bool:
    return "fm" in layout


def reads_mt(layout: str) -> bool:
    return "mt" in LAYOUTS[layout]


def has_encoder(architecture: str) -> bool:
    return architecture in ("cross", "dual")
