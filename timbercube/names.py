"""One key for a name, however it is typed. Suppliers are matched by it, and every search uses it."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii

# Only these scripts' marks are accents. In Thai, Devanagari or Japanese a mark makes another word.
_ACCENTS = re.compile("[\u0300-\u036f]")
_LATIN_LETTERS = re.compile("[\u00c0-\u024f\u1e00-\u1eff]")
_IGNORED = re.compile("[\\s.,'\"‘’“”„«»\u200b\ufeff]")


def name_key(name: str) -> str:
    """The name without letter case, accents, spaces, commas, full stops and quotation marks.

    >>> name_key("Łódź Sp. z o.o."), name_key("Großholz") == name_key("GROSSHOLZ")
    ('lodzspzoo', True)
    """
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", name.casefold()))
    return _IGNORED.sub("", _LATIN_LETTERS.sub(lambda letter: anyascii(letter[0]), plain)).casefold()


def name_keys(names: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The `name_key` of each entry. SQL has this as the function `name_key`."""
    names = (names.combine_chunks() if isinstance(names, pa.ChunkedArray) else names).cast(pa.large_string())
    keys = pc.replace_substring_regex(pc.ascii_lower(names), "[\\s\\v\\x1c-\\x1f.,'\"]", "")
    beyond_ascii = pc.invert(pc.string_is_ascii(names)).fill_null(False)
    distinct = names.filter(beyond_ascii).dictionary_encode()
    theirs = pa.array([name_key(name) for name in distinct.dictionary.to_pylist()], pa.large_string())
    return pc.replace_with_mask(keys, beyond_ascii, theirs.take(distinct.indices))
