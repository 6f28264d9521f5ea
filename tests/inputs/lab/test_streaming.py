import numpy as np
import pyarrow as pa

from timbercube.inputs.lab import groups, independent_groups, reading, stream_samples
from timbercube.inputs.lab.reading import read_samples
from timbercube.inputs.tables import text_files


def _sheet(start, stop):
    return "sample_id,Sr\n" + "".join(f"s{n},{'<' * (n % 7 == 0)}{n}\n" for n in range(start, stop))


def test_streamed_tables_are_small_and_hold_every_row_in_order(files, monkeypatch):
    monkeypatch.setattr(reading, "STREAMED_ROWS", 50)
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 150)
    tables = list(stream_samples(files({"a.csv": _sheet(1, 200), "b.csv": _sheet(200, 300)}), ["Sr"], {}))
    assert max(map(len, tables)) <= 50
    assert np.concatenate([table.values[:, 0] for table in tables]).tolist() == list(range(1, 300))
    assert np.concatenate([table.censored[:, 0] for table in tables]).tolist() == [-(n % 7 == 0) for n in range(1, 300)]


def test_a_manifest_of_shipments_is_joined_to_a_stream_as_to_the_whole(files, monkeypatch):
    monkeypatch.setattr(reading, "STREAMED_ROWS", 10)
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 50)
    source = files("id,shipment,Sr\n" + "".join(f"s{n},S{n % 20},1\n" for n in range(60)))
    manifest = files("shipment,claim,volume\n" + "".join(f"S{n},P{n},{n}\n" for n in range(21)))
    rows = pa.concat_tables(table.rows for table in stream_samples(source, ["Sr"], {}, manifest))
    assert rows["claim"].to_pylist() == [f"P{n % 20}" for n in range(60)] + ["P20"]
    assert rows["unsampled"].to_pylist() == [False] * 60 + [True]
    assert rows == read_samples(source, ["Sr"], {}, manifest).rows


def test_only_files_with_the_same_headers_and_no_manifest_are_read_apart(files, monkeypatch):
    monkeypatch.setattr(groups, "GROUP_BYTES", 1)
    alike = files({"a.csv": _sheet(1, 3), "b.parquet": b"PAR1", "c.csv": _sheet(3, 5)})
    assert independent_groups(alike) == [[file] for file in alike]
    assert independent_groups(alike, manifest=alike[:1]) == [alike]
    assert len(independent_groups(files({"a.csv": _sheet(1, 3), "b.csv": "sample_id,d18O\ns1,20\n"}))) == 1
    (stub,) = stream_samples(alike[1:2], ["Sr"], {}, one_of_several=True)
    assert "cannot be read" in stub.rows["fault"][0].as_py()
