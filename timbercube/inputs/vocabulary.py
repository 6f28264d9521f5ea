"""The words by which tables are understood. They are all in `data/vocabulary.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import product
from pathlib import Path

VOCABULARY: dict[str, dict[str, str]] = tomllib.loads(
    (Path(__file__).parent / "data" / "vocabulary.toml").read_text(encoding="utf-8")
)
# Chinese has no spaces, so each of its characters counts as a word.
HAN = "\u4e00-\u9fff"
_WORD = re.compile(rf"[<>±{HAN}]|[^\W\d_{HAN}]+|\d+")
_CASE_CHANGE = re.compile("(?<=[a-z])(?=[A-Z])")
# Accents that follow their letter are dropped, and these signs are spelt one way.
_PLAIN_LETTERS = dict.fromkeys(range(0x300, 0x370)) | str.maketrans("≤≥ł", "<>l")
_LONGEST_PHRASE = 4


@lru_cache(maxsize=2**14)
def words_of(text: str) -> tuple[str, ...]:
    """A text's words and numbers, in lower case and without accents.

    >>> words_of("ProducerCountry_2"), words_of("Längengrad (°)")
    (('producer', 'country', '2'), ('langengrad',))
    """
    spaced = _CASE_CHANGE.sub(" ", unicodedata.normalize("NFKD", text))
    return tuple(_WORD.findall(spaced.casefold().translate(_PLAIN_LETTERS)))


def key_of(text: str) -> str:
    """A text without case, accents, spaces or punctuation."""
    return "".join(words_of(text))


def folded(text: str) -> str:
    """Lower case, with superscripts as digits and underscores as spaces. Punctuation stays."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().replace("_", " ").split())


class Phrases:
    """One list of the vocabulary.

    >>> "Std. Dev." in phrases("summary"), phrases("blank").found_in("bag 7 (field blank)")
    (True, True)
    """

    def __init__(self, written: str) -> None:
        self.written = [" ".join(entry.split()) for entry in written.split(",")]
        self.ranks: dict[str, int] = {}  # by key, each phrase's place in the list
        for entry in self.written:
            choices = [phrases(part[1:-1]).ranks if part[0] == "{" else [_key(part)] for part in entry.split()]
            for parts in product(*choices):
                self.ranks.setdefault("".join(parts), len(self.ranks))
        self._starts = tuple(key[:-1] for key in self.ranks if key.endswith("*"))

    def __contains__(self, text: str) -> bool:
        """Whether the whole text is one of the phrases."""
        return self._has(key_of(text))

    def found_in(self, text: str) -> bool:
        """Whether some of the text's words are one of the phrases."""
        return _is_found(self, text)

    def without(self, words: Sequence[str]) -> list[str]:
        """The words that are part of none of the phrases."""
        found = {at for span in self._spans(words) for at in span}
        return [word for at, word in enumerate(words) if at not in found]

    @cached_property
    def pattern(self) -> str:
        """A regular expression for any of the phrases in a cell as it is written, for searching whole columns."""

        def spelt(part: str) -> str:
            if part[0] == "{":
                return phrases(part[1:-1]).pattern
            return f"(?:{part}|{key_of(part)})" if not part.isascii() else part.replace("*", "[a-z]*")

        return f"(?i:{'|'.join('[ _./-]*'.join(map(spelt, entry.split())) for entry in self.written)})"

    def _has(self, key: str) -> bool:
        return key in self.ranks or key.startswith(self._starts)

    def _spans(self, words: Sequence[str]) -> Iterator[range]:
        keys = list(map(key_of, words))
        for start in range(len(keys)):
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(keys)) + 1):
                if not keys[end - 1]:
                    break
                if self._has("".join(keys[start:end])):
                    yield range(start, end)


@cache
def phrases(name: str, section: str = "words") -> Phrases:
    """A list by its name, from this section or else from the roles."""
    return Phrases(VOCABULARY[section].get(name) or VOCABULARY["roles"][name])


@lru_cache(maxsize=2**14)
def _is_found(listed: Phrases, text: str) -> bool:
    words = words_of(text)
    return len(listed.without(words)) < len(words)


def _key(word: str) -> str:
    return key_of(word) + "*" * word.endswith("*")
