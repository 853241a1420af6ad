"""One form for the characters that word processors and web pages vary."""

import re
import unicodedata

#: A letter, or one of the accents and vowel signs that Unicode does not count as letters.
LETTERS = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff]"
#: A character of Chinese, Japanese, Thai, Lao, Burmese or Khmer, in which about two make a word.
UNSPACED = r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"

_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_TYPOGRAPHY = str.maketrans("‘’ʼ´“”‐‑–—−", "''''\"\"-----", _INVISIBLE)
_NO_CHARACTER = re.compile("[\ud800-\udfff\ufe0e\ufe0f]")  # half of a pair, or the style of an emoji


def tidy(text: str) -> str:
    """Text without the differences that typography and spacing make."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    return " ".join(text.split())


def well_formed(text: str) -> str:
    """Tidies text, and removes lone surrogates and emoji selectors."""
    return tidy(_NO_CHARACTER.sub("", text))
