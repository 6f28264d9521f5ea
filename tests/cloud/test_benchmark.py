"""The benchmark of a bucket runs to its end on a tiny input."""

from benchmarks import cloud, timing


def test_it_screens_on_disk_and_in_the_bucket(cube, prefix, proxy, tmp_path, cli, monkeypatch, capsys):
    monkeypatch.setattr(cloud, "REPEATS", 1)
    monkeypatch.setattr(timing, "timbercube", lambda *arguments: cli(*arguments) and timing.Timing(1, 1, 1))
    cloud.compare(cube.url, 20, tmp_path, prefix, proxy)
    assert "On S3, 30 ms late" in capsys.readouterr().out
