"""Which of a model's classes a wood's name means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from timbercube.inputs.lab.genera import latin, read_woods

_ANY_SPECIES = {"sp", "spp", "spec", "species"}


@dataclass(frozen=True)
class DeclaredWood:
    classes: tuple[int, ...]  # none, if the model never learned this wood
    level: str  # what testing those classes tests: "species" or "genus"
    genus_classes: tuple[int, ...]


def words(name: str) -> tuple[str, ...]:
    """A name without its case, punctuation or "spp."."""
    return tuple(word for word in re.findall(r"[^\W_]+", name.casefold()) if word not in _ANY_SPECIES)


class WoodNames:
    """`merges` gives the class of each taxon that was merged into one."""

    def __init__(self, classes: Sequence[str], merges: Mapping[str, str]) -> None:
        index = {name: number for number, name in enumerate(classes)}
        taxa = {**index, **{taxon: index[name] for taxon, name in merges.items() if name in index}}
        self._taxa = [(words(taxon), number) for taxon, number in taxa.items()]
        merged = [{words(taxon)[:2] for taxon, target in merges.items() if target == name} for name in classes]
        self._one_species = [len(words(name)) > 1 and len(merged[number]) < 2 for number, name in enumerate(classes)]

    def meanings(self, cell: str) -> list[DeclaredWood]:
        """One for each wood in a cell. A class's own name counts as it is, and any other trade name as its genus."""
        woods = [cell] if self._knows(cell) else read_woods(cell) or [cell]
        return [self.meaning(wood if self._knows(wood) else latin(wood)) for wood in woods]

    def meaning(self, name: str) -> DeclaredWood:
        given = self._written_out(words(name))

        def classes(*keys: tuple[str, ...], length: int | None = None) -> tuple[int, ...]:
            return tuple(sorted({number for taxon, number in self._taxa if taxon and taxon[:length] in keys}))

        genus = classes(given[:1], length=1)
        if len(given) < 2:
            return DeclaredWood(genus, "genus", genus)
        # The whole name first, then without its author or variety, then a class that is the whole genus.
        species = classes(given) or classes(given[:2], length=2)
        level = "species" if species and all(self._one_species[number] for number in species) else "genus"
        return DeclaredWood(species or classes(given[:1]), level, genus)

    def _knows(self, name: str) -> bool:
        """Whether this is the very name of a class, or of a taxon in one."""
        return any(taxon == words(name) for taxon, _ in self._taxa)

    def _written_out(self, given: tuple[str, ...]) -> tuple[str, ...]:
        """An initial stands for a genus, if only one that was learned has it and this epithet."""
        if len(given) < 2 or len(given[0]) > 1:
            return given
        genera = {taxon[0] for taxon, _ in self._taxa if taxon[1:2] == given[1:2] and taxon[0][0] == given[0]}
        return (*genera, *given[1:]) if len(genera) == 1 else given
