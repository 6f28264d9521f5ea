import pytest

from timbercube.inputs.encodings import encoding_of

NAMES = [
    ("cp1252", "Châtaignier de Nîmes"),
    ("cp1252", "Sägewerk Weiß"),
    ("cp1252", "Bois de l'Ariège"),
    ("cp1252", "Serraria São José"),
    ("cp1252", "Acme"),
    ("utf-8", "Acme"),
    ("utf-16", "Zakład Drzewny Pisz"),
]


@pytest.mark.parametrize(("encoding", "name"), NAMES)
def test_one_name_in_a_table_of_numbers_keeps_its_letters(tmp_path, encoding, name):
    text = "id;supplier;d18O (‰);T (°C)\n" + "".join(f"B-{row};{name};24,{row};12\n" for row in range(50))
    (path := tmp_path / "sheet.csv").write_text(text, encoding)
    assert path.read_text(encoding_of(path)) == text
