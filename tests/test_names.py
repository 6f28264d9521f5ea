import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from timbercube.names import name_key, name_keys
from timbercube.runs import sql


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Łódź Drewno", "Lodz drewno"),
        ("Sørlie A.S.", "SORLIE AS"),
        ("Großholz", "GROSSHOLZ"),
        ("ООО «Ёлка»", "ооо Елка"),
        ("Işık Kereste", "ISIK KERESTE"),
        ("ﾔﾏﾀﾞ木材", "ヤマダ木材"),
    ],
)
def test_spellings_of_one_name_have_one_key(one, other):
    assert name_key(one) == name_key(other)


@pytest.mark.parametrize(("one", "other"), [("ไม้ดี", "ไม่ดี"), ("काठ", "कठ"), ("कमल", "कमाल"), ("カキ", "ガキ")])
def test_marks_that_make_another_word_are_kept(one, other):
    assert name_key(one) != name_key(other)


@given(st.lists(st.text(max_size=8), min_size=1, max_size=6))
def test_columns_and_sql_give_the_key_of_each_name(names):
    with sql.database() as db:
        in_sql = sql.fetch(db, "SELECT name_key(unnest($names::VARCHAR[]))", {"names": names})[0].to_pylist()
    assert name_keys(pa.array(names)).to_pylist() == in_sql == list(map(name_key, names))
