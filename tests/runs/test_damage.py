"""A run whose stored parts have changed is named, and never read."""

import pickle
import shutil

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from dask.sizeof import sizeof

import timbercube
from timbercube.commands import main
from timbercube.errors import StoreError
from timbercube.runs.large_tables import LargeTable, take


@pytest.fixture
def copied(screened, tmp_path):
    return shutil.copytree(screened.url, tmp_path / "march")


def test_any_flipped_bit_is_found_before_a_query(copied, cube):
    part = next(copied.rglob("shipments-*.parquet"))
    whole = part.read_bytes()
    assert duckdb.sql(f"SELECT count(*) FROM '{part}'").fetchall()[0][0] == len(timbercube.Run(copied).shipments)
    for position in [*np.linspace(0, len(whole) - 1, 40).astype(int), *range(len(whole) - 8, len(whole))]:
        part.unlink()
        part.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        with pytest.raises(StoreError, match=r"march is damaged.*shipments-000000"):
            timbercube.Run(copied, cube).query("SELECT min(p_value) FROM shipments")


@pytest.mark.parametrize("damage", [lambda part: part.write_bytes(part.read_bytes()[:200]), lambda part: part.unlink()])
def test_a_damaged_history_is_named_with_exit_2(damage, copied, study, cube, tmp_path):
    for part in copied.rglob("*-000000.parquet"):
        damage(part)
    sheet = study.folder / "samples.csv"
    words = ["screen", cube.url, sheet, "--history", copied, "--out", tmp_path / "april"]
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 2
    assert "march is damaged" in result.output


def test_dask_sees_the_size_of_a_table_on_disk_and_can_move_it():
    table = LargeTable(pa.table({"a": np.arange(start, start + 50_000)}) for start in (0, 50_000))
    assert sizeof(table) >= 800_000
    assert take({0: pickle.loads(pickle.dumps(table))}, np.array([99_999, 3]))["a"].to_pylist() == [99_999, 3]
