"""Words for "no value" among a target's labels: which are gaps, and which are classes."""

import re
from collections.abc import Collection

from kernevo.errors import listed, warn
from kernevo.strings.typography import tidy
from kernevo.tables.columns.figures import numbers_in
from kernevo.tables.columns.text import BLANKS

#: The words in `BLANKS` that can also name a class. The other blanks are always gaps.
_ALSO_WORDS = frozenset({"na", "none", "nil", "missing", "undefined", "nat", "-", "--", "---", ".", ".."})
#: Pairs of labels that allow no third class, so that a blank word beside them is a gap.
_PAIRS = (
    *("true false", "t f", "yes no", "y n", "ja nein", "oui non", "si no", "sí no", "wahr falsch", "vrai faux"),
    *("positive negative", "pos neg", "pass fail", "male female", "m f", "good bad"),
)
_REGIONS = frozenset({"eu", "emea", "apac", "latam", "europe", "asia", "africa", "oceania"})
_CODE = re.compile(r"[A-Z]{2}")


def gaps_among(labels: Collection[str], target: str) -> set[str]:
    """The labels that mean "no value". The other labels settle a doubtful one, or else a warning names it.

    `target` is how a message refers to the column.
    """
    blanks = {label for label in labels if tidy(label).lower() in BLANKS}
    if not blanks:
        return set()
    others = [label for label in labels if label not in blanks]
    if others and (_is_pair(others) or all(map(numbers_in, others))):
        return blanks
    gaps = {label for label in blanks if tidy(label).lower() not in _ALSO_WORDS}
    doubtful = sorted(label for label in blanks - gaps if not _is_plainly_a_class(tidy(label), others))
    dropped = [label for label in doubtful if len(others) > 1 and tidy(label) in ("NA", "NaT", ".")]
    kept = [label for label in doubtful if label not in dropped]
    if dropped:
        warn(f"In {target}, {listed(dropped)} is taken as missing. If it is a class, give it another name.")
    if kept:
        warn(f"In {target}, {listed(kept)} is taken as a class. If it means that there is no value, leave it empty.")
    return gaps | set(dropped)


def _is_pair(labels: Collection[str]) -> bool:
    words = {tidy(label).lower() for label in labels}
    return any(words == set(pair.split()) for pair in _PAIRS)


def _is_plainly_a_class(word: str, others: Collection[str]) -> bool:
    """Whether a word is written as the other labels are: NA beside DE and FR, or none beside mild and severe."""
    if word.lower() == "na":
        if any(other.lower() in _REGIONS for other in others):
            return True
        is_alike = all(len(other) <= 2 and other.isupper() == word.isupper() for other in others)
        return is_alike and any(_CODE.fullmatch(other.upper()) for other in others)
    if not word.isalpha():
        return any(not other[:1].isalnum() for other in others)
    if word.lower() in ("none", "nil", "nat") and word != "NaT":
        return word.islower() or any(other[:1].isupper() for other in others)
    return False
