"""Rows that int8 is fitted to and checked on. They are fixed, so that no score depends on the rest of its job."""

import numpy as np

from qe_data.io.columns import Batch
from qe_data.text.words import count_scored_words
from qe_models.artifacts.metadata import ModelMetadata

# A source, a translation, and whether that is correct.
PROBE_PAIRS = [
    ("Store the filter in a dry place (see section 4.2).", "Filter trocken aufbewahren (siehe Abschnitt 4.2).", True),
    ("The board shall publish its decision within 30 days.", "Le conseil publie sa décision dans les 30 jours.", True),
    ("General provisions", "Dispositions générales", True),
    ("Click Save to keep your changes.", "Haga clic en Cerrar para para los cambios", False),
    ("Podul a fost construit în 1894 și refăcut apoi.", "The bridge was built in 1894 and rebuilt later.", True),
    ("Jõgi voolab läbi kahe linna.", "The river river of two.", False),
    ("Поезд отправляется в шесть утра.", "The train leaves at six in the morning.", True),
    ("The farmers asked for more water.", "किसानों ने और पानी की मांग की।", True),
    ("The school will reopen on Monday.", "શાળા સોમવારે ફરી ખુલશે.", True),
    ("The battery cannot be removed.", "电池可以拆卸。", False),
    ("She was born in Porto, where she studied law.", "Das Wetter bleibt am Wochenende kalt.", False),
    ("Payment is due on receipt of the invoice.", "Payment is due", False),
    ("(b) any fee paid under subsection 12(1);", "b) tout droit payé au titre du paragraphe 12(1);", True),
    ("يفتح المتحف أبوابه كل يوم.", "The museum opens its doors every day.", True),
    ("Do not open the cover while the motor runs.", "Aprire il coperchio mentre il motore corre.", False),
    ("ファイルが見つかりません。", "File not found.", True),
]  # fmt: skip


def create_probe_rows(metadata: ModelMetadata) -> Batch:
    """Return the probe as rows with no evidence. The next row serves as each row's match."""
    src, mt, _ = map(list, zip(*PROBE_PAIRS, strict=True))
    words = [count_scored_words(source) + count_scored_words(target) for source, target, _ in PROBE_PAIRS]
    return {
        "src": src,
        "mt": mt,
        "fm_src": src[1:] + src[:1],
        "fm_tgt": mt[1:] + mt[:1],
        "word_evidence": [np.full(count * len(metadata.word_features), np.nan) for count in words],
        "row_evidence": [np.full(len(metadata.row_features), np.nan)] * len(src),
    }
