import pyarrow as pa
import pytest

from timbercube.inputs import cells
from timbercube.inputs.vocabulary import VOCABULARY, phrases


@pytest.mark.parametrize("section", ["roles", "hints", "words"])
def test_every_list_knows_its_own_phrases_in_any_case_and_spacing(section):
    for name in VOCABULARY[section]:
        listed = phrases(name, section)
        plain = [phrase for phrase in listed.written if "{" not in phrase and "*" not in phrase]
        assert all(phrase.upper().replace(" ", "_") in listed for phrase in plain), name
        assert cells.matches(pa.array(plain, pa.string()), f"^{listed.pattern}$").all(), name
