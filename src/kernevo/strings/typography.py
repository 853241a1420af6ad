"""One form for the characters that word processors and web pages vary."""

import unicodedata

_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_TYPOGRAPHY = str.maketrans("‘’ʼ´“”‐‑–—−", "''''\"\"-----", _INVISIBLE)


def tidy(text: str) -> str:
    """Text without the differences that typography and spacing make."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    return " ".join(text.split())
