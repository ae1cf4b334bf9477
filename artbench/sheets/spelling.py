"""When two cells of a catalogue say the same thing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

# Soft hyphens, zero-width spaces, direction marks and stray byte-order marks.
_INVISIBLE = re.compile("[\x00\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")
_SPACE_BESIDE_PUNCTUATION = re.compile(r" ?([^\w ]) ?")
UNKNOWN = re.compile(
    r"\b(unknown|unidentified|unattributed|undetermined|anon(ym\w*|iem\w*|im[oa])?|anónim[oa]|onbekend|unbekannt|"
    r"inconnue?|desconocid[oa]|desconhecid[oa]|ignoto|sconosciuto|okänd|ukjent|ukendt|tuntematon|nieznany|"
    r"not (known|recorded|specified|applicable))\b|^(n/a|n\.?n|\W+|不明|不詳|佚名|неизвест.*)$"
)
"""Finds, in a `spelling_key`, the ways in which catalogues say that nobody knows."""


def tidy(text: str) -> str:
    """On one line, with single spaces, and accents in one Unicode form."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def spelling_key(text: str) -> str:
    """The same for texts that differ only in case, spacing, the style of quotes and dashes, or a closing full stop."""
    plain = unicodedata.normalize("NFKC", tidy(text)).casefold().translate(_PLAIN_PUNCTUATION)
    return _SPACE_BESIDE_PUNCTUATION.sub(r"\1", plain).rstrip(".,;") or plain


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """For each text, the commonest way in which it is written among them. Their order does not matter."""
    counts = Counter(texts)
    keys = {text: spelling_key(text) for text in counts}
    ways: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, count in counts.items():
        ways[keys[text]][tidy(text)] += count
    usual = {
        key: min((-count, way.isupper(), len(way), way) for way, count in spellings.items())[-1]
        for key, spellings in ways.items()
    }
    return {text: usual[key] for text, key in keys.items()}
