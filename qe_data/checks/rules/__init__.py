"""The checks that need only the two texts."""

from qe_data.checks.interface import Check
from qe_data.checks.rules.calendar import CalendarCheck
from qe_data.checks.rules.commentary import CommentaryCheck
from qe_data.checks.rules.completeness import EmptyCheck, LengthCheck, LoopCheck, SentenceCheck, UntranslatedCheck
from qe_data.checks.rules.cross_row import FileLanguageCheck, FormalityCheck, ShiftCheck
from qe_data.checks.rules.formatting import FormattingCheck
from qe_data.checks.rules.language import LanguageCheck
from qe_data.checks.rules.markup import MarkupCheck
from qe_data.checks.rules.numbers import NumberCheck
from qe_data.checks.rules.placeholders import PlaceholderCheck
from qe_data.checks.rules.references import AddressCheck, ReferenceCheck
from qe_data.checks.rules.sense import ModalityCheck, NegationCheck, OppositeCheck
from qe_data.checks.rules.typography import TypographyCheck

CHECKS: tuple[type[Check], ...] = (
    EmptyCheck,
    UntranslatedCheck,
    LanguageCheck,
    CommentaryCheck,
    LengthCheck,
    LoopCheck,
    SentenceCheck,
    NumberCheck,
    CalendarCheck,
    ReferenceCheck,
    AddressCheck,
    NegationCheck,
    ModalityCheck,
    OppositeCheck,
    PlaceholderCheck,
    MarkupCheck,
    FormattingCheck,
    TypographyCheck,
    FileLanguageCheck,
    ShiftCheck,
    FormalityCheck,
)
