import zipfile

import openpyxl
import pandas as pd
import pytest

from timbercube.errors import InputError, LimitError
from timbercube.inputs import cells, limits
from timbercube.inputs.tables import TABLE_SUFFIXES, Wanted, read_records, read_tables, text_files
from timbercube.storage import fetch

CLEAN = "id,name,size\n007,Åre,1\nNA,b,2\n"
CELLS = {"id": ["007", "NA"], "name": ["Åre", "b"], "size": ["1", "2"]}


def tables_of(source):
    file = source if isinstance(source, pd.DataFrame) else fetch(source, TABLE_SUFFIXES)[0]
    return [table.whole().sheet for table in read_tables(file, Wanted(tuple(CELLS)))]


def load(source):
    return tables_of(source)[0]


def contents(sheet):
    return {h: cells.text(column).to_pylist() for h, column in zip(sheet.headers, sheet.columns, strict=True) if h}


@pytest.fixture
def read(tmp_path):
    def run(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name)

    return run


def workbook(path, **tabs):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in tabs.items():
        tab = book.create_sheet(title)
        tab.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            tab.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (CLEAN.rstrip(), [2, 3]),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3]),
        (CLEAN.replace("\n", "\r"), [2, 3]),
        (CLEAN.replace(",", ";"), [2, 3]),
        (CLEAN.replace(",", "\t"), [2, 3]),
        (CLEAN.replace(",", " | "), [2, 3]),
        ("sep=;\n" + CLEAN.replace(",", ";"), [2, 3]),
        ('"Results,\nsecond line"\nid,12\n\n' + CLEAN, [5, 6]),
        ("id,name,size\n\n007,Åre,1\n,,\n  \nNA,b,2\n\n", [3, 6]),
        ("id,name,size\n007,Åre,1,\nNA,b,2,\n", [2, 3]),
        ("id,name,size,,\n007,Åre,1\nNA,b,2,\n", [2, 3]),
        ('"id", "name", "size"\n"007", "Åre", "1"\n"NA", "b", "2"\n', [2, 3]),
    ],
)
def test_forms_of_text_give_the_clean_cells_and_their_own_row_numbers(read, content, rows):
    sheet = read(content)
    assert (contents(sheet), sheet.row_numbers.tolist(), sheet.faults) == (CELLS, rows, {})


def test_a_text_export_named_xls_is_read_as_text(read):
    assert contents(read(CLEAN, "t.xls")) == CELLS


def test_ragged_rows_stay_in_place_with_a_fault(read):
    sheet = read('id,name,size\na,x\n\nb,"y,z",1\nc,"y,z",1,5\nd,x,\ne,x,1,\n')
    assert contents(sheet)["id"] == list("abcde")
    assert contents(sheet)["name"] == ["x", "y,z", "y,z", "x", "x"]
    assert list(sheet.faults) == [0, 2, 4]
    assert "3 cells but the row has 4" in sheet.faults[2]


@pytest.mark.parametrize("rows", ['a,"x,1\nb,y,2\nc,z,3\n', 'a,x,"1\nb,y,2\n', 'a,"x,1\nb,"y",2\n', 'a,x,1,"\nb,y,2\n'])
def test_an_unclosed_quote_never_swallows_rows(read, rows):
    with pytest.raises(InputError, match=r"t\.csv row 2: a quote"):
        read("id,name,size\n" + rows)


def test_long_and_multi_line_cells_are_read_whole(read):
    outline = "POLYGON ((" + "24.1 55.2,\n" * 30 + "24.1 55.2, " * 20_000 + "24.1 55.2))"
    assert contents(read(f'id,name,size\na,"{outline}",1\nb,"two\nlines",2\n'))["name"] == [outline, "two\nlines"]


def test_batches_join_up_without_changing_anything(read, monkeypatch):
    content = "id,name,size\n" + 'a,"two\nlines",1\n\nb,short\nc,x,3\n' * 20
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 20)
    sheet = read(content)
    assert contents(sheet)["name"] == ["two\nlines", "short", "x"] * 20
    assert sheet.row_numbers.tolist() == [start + step for start in range(2, 82, 4) for step in (0, 2, 3)]
    assert list(sheet.faults) == list(range(1, 60, 3))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_as_windows_saves_it_gives_the_clean_cells(read, encoding):
    assert contents(read(CLEAN.encode(encoding))) == CELLS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_far_down_a_file_decides_its_encoding(read, encoding):
    content = "id,name,size\n" + f"a,{'b' * 1000},1\n" * 3000 + "z,Pärnu ‰,2\n"
    assert contents(read(content.encode(encoding)))["name"][-1] == "Pärnu ‰"


@pytest.mark.parametrize("content", [CLEAN.encode("utf-16-le"), b"id,name\n\x81\x8d,1\n"])
def test_other_encodings_are_told_how_to_save(read, content):
    with pytest.raises(InputError, match='Save it as "CSV UTF-8"'):
        read(content)


def test_lists_in_a_data_frame_are_joined_and_other_objects_become_text():
    frame = pd.DataFrame({"id": [["P1", "P2"], None], "name": [["P1", "P2"], "P3"], "size": [{"a": 1}, [[1.5]]]})
    assert contents(load(frame)) == {
        "id": ["P1;P2", ""],
        "name": ["P1;P2", "P3"],
        "size": ["{'a': 1}", "[[1.5]]"],
    }


def test_a_workbook_is_searched_for_its_table(tmp_path):
    data = [["Report"], [], [None, *CELLS], [None, "007", "Åre", 1], [], [None, "NA", "b", 2.0]]
    cover, sheet, hidden = tables_of(workbook(tmp_path / "t.xlsx", cover=[["Dear customer"]], data=data, hidden=data))
    assert (sheet.name, contents(sheet), sheet.row_numbers.tolist()) == ("t.xlsx", CELLS, [4, 6])
    assert ["[cover] was not read" in cover.notes[0], "it is hidden" in hidden.notes[0]] == [True, True]


def test_worksheets_are_stacked_only_under_the_same_header(tmp_path):
    same = workbook(tmp_path / "same.xlsx", a=[["id", "size"], [7, 1]], b=[["id", "size"], ["x", 2]])
    assert read_records(same, list(CELLS))[["id", "size"]].to_dict("list") == {"id": ["7", "x"], "size": ["1", "2"]}
    with pytest.raises(InputError, match="different tables"):
        read_records(
            workbook(tmp_path / "two.xlsx", a=[["id", "size"], [7, 1]], b=[["id", "name"], [7, "x"]]), list(CELLS)
        )


def test_a_cell_merged_down_counts_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "name"], ["a", "x"], ["b"], ["c"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "t.xlsx")
    assert contents(load(tmp_path / "t.xlsx"))["name"] == ["x", "x", ""]


def test_parquet_and_data_frames(tmp_path):
    frame = pd.DataFrame(CELLS).astype({"size": float, "name": "category"})
    frame.to_parquet(tmp_path / "t.parquet")
    assert contents(load(tmp_path / "t.parquet")) == CELLS
    assert contents(load(frame.set_index("id"))) == CELLS
    mixed = pd.DataFrame({"id": [7.0, "007", None, 8], "size": 1})
    assert contents(load(mixed))["id"] == ["7", "007", "", "8"]


@pytest.mark.parametrize(
    ("limit", "value"), [("ROWS", 1), ("COLUMNS", 2), ("UNPACKED_BYTES", 1000), ("WORKSHEET_CELLS", 8)]
)
def test_limits_are_enforced(tmp_path, monkeypatch, limit, value):
    path = workbook(tmp_path / "t.xlsx", data=[list(CELLS), *zip(*CELLS.values(), strict=True)])
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LimitError, match=f"limit of {value:,}"):
        load(path)


def test_a_stray_cell_in_the_far_corner_is_refused_before_it_fills_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(LimitError, match="XFD1048576"):
        load(tmp_path / "t.xlsx")


@pytest.mark.parametrize("line_end", [b"\n", b"\r"])
def test_one_line_too_many_is_refused_before_any_is_parsed(read, monkeypatch, line_end):
    monkeypatch.setattr(limits, "ROWS", 1000)
    with pytest.raises(LimitError, match="1,000 rows"):
        read((b"\x81 not even text" + line_end) * 1002)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 10)
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 100)
    with pytest.raises(LimitError, match="100 characters in one line"):
        read("x" * 200)


def test_files_that_hold_no_table_are_named(read, tmp_path):
    with pytest.raises(InputError, match=r"t\.csv is empty"):
        read("\n \n")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("letter.txt", "hello")
    with pytest.raises(InputError, match=r"t\.xlsx cannot be read as a table"):
        load(tmp_path / "t.xlsx")
