import argparse
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest

from streamols._data.batch import KEPT, Role
from streamols._data.files.paths import is_path
from streamols._data.files.source import Files
from streamols._data.reading import ReadOptions
from streamols._data.request import Request


def test_importing_the_readers_imports_no_extra():
    code = (
        "import sys, streamols._data.files.source; sys.exit(bool({'polars', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_paths_are_told_from_other_data():
    assert all(map(is_path, ["a.csv", Path("a"), ["a", Path("b")], ("a",)]))
    assert not any(map(is_path, [[], [1, 2], ["a", 1], {"a": [1]}, None]))


def test_parts_come_in_natural_order_without_clutter(read, save, tmp_path, monkeypatch):
    for number in (10, 2, 1):
        save(f"x\n{number}\n", f"parts/part-{number}.csv")
    save("", "parts/_SUCCESS")
    save("junk", "parts/.part-1.csv")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    for paths in (tmp_path / "parts", f"{tmp_path}/parts/*", "~/parts/part-*.csv"):
        assert read(paths) == {"x": [1, 2, 10]}


def test_a_name_that_looks_like_a_glob_is_taken_literally(read, save, tmp_path):
    pl.DataFrame({"x": [2]}).write_parquet(tmp_path / "b[1].parquet")
    assert read([save("x\n1\n", "a[1].csv"), tmp_path / "b[1].parquet"]) == {"x": [1, 2]}


def test_bad_paths_are_refused(save, tmp_path):
    for missing in (tmp_path / "none.csv", tmp_path / "*.csv", tmp_path):
        with pytest.raises(FileNotFoundError) as caught:
            Files(missing)
        assert isinstance(caught.value, ValueError)
    with pytest.raises(ValueError, match="URL"):
        Files((tmp_path / "none.csv").as_uri())
    with pytest.raises(ValueError, match="twice"):
        Files([save("x\n1\n"), tmp_path / "*.csv"])
    save("PAR1", "data.parquet")
    with pytest.raises(ValueError, match="mixes csv and parquet"):
        Files(tmp_path)


def test_parts_are_matched_by_name(read, save):
    parts = [save("x,y\n1,2\n", "a.csv"), save("x,y\n", "b.csv"), save("Y ;x;z\n4,5;3;0\n", "c.csv")]
    assert read(parts, ["x", "y"]) == {"x": [1, 3], "y": [2, 4.5]}
    with pytest.raises(ValueError, match=r"a\.csv has no column 'z'"):
        read(parts)


def test_decimal_commas_in_one_part_make_points_doubtful_in_another(read, save):
    parts = [save("x\n1.100\n", "a.csv"), save("x;y\n950,5;1\n", "b.csv")]
    with pytest.raises(ValueError, match=r"line 2 of .*a\.csv.*decimal or thousands"):
        read(parts, ["x"])


def test_a_column_keeps_its_kind_in_every_part(read, save, tmp_path):
    pl.DataFrame({"x": ["a"]}).write_parquet(tmp_path / "b.parquet")
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"line 2 of .*b\.csv"):
        read([save("x\n1\n", "a.csv"), save("x\na\n", "b.csv")])
    with pytest.raises(ValueError, match=r"String values in .*b\.parquet"):
        read(tmp_path / "*.parquet")


def test_labels_are_spelled_alike_in_every_part(read, save, tmp_path):
    pl.DataFrame({"g": [1]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"g": [1.0, float("nan")]}).write_parquet(tmp_path / "b.parquet")
    parts = [tmp_path / "*.parquet", save("g\n1.0\n007\n3+\n")]
    assert read(parts, labels=["g"]) == {"g": ["1", "1", None, "1", "007", "3+"]}


@pytest.mark.usefixtures("small_blocks")
def test_each_pass_gives_the_same_batches_with_rising_progress(save):
    table = Files([save("x\n" + "1.5\n" * 5000, name) for name in ("a.csv", "b.csv")])
    next(table.batches(Request(["x"])))
    first, second = ([(b.n_rows, b.progress) for b in table.batches(Request(["x"]))] for _ in range(2))
    heights, progress = zip(*first, strict=True)
    assert first == second
    assert sum(heights) == 10_000
    assert len(heights) > 10
    assert list(progress) == sorted(progress)
    assert progress[-1] == 1


@pytest.mark.parametrize(
    "options",
    [{"decimals": ","}, {"decimal": ";"}, {"separator": "ab"}, {"encoding": "nope"}, {"skip_rows": -1}],
)
def test_a_bad_option_is_named(save, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Files(save("x\n1\n"), options)


def test_the_options_describe_their_own_flags():
    parser = argparse.ArgumentParser()
    for option in fields(ReadOptions):
        parser.add_argument("--" + option.name.replace("_", "-"), **option.metadata)
    flags = parser.parse_args(["--separator", "tab", "--skip-rows", "2", "--missing-values", "?", "-99"])
    assert ReadOptions(**vars(flags)) == ReadOptions(separator="\t", skip_rows=2, missing_values=("?", "-99"))


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"]
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(read, save, tmp_path, log):
    save("{}", f"table/{log}")
    files = [save("x\n1\n", f"table/data/{name}.csv") for name in "ab"]
    for paths in (tmp_path, tmp_path / "table", tmp_path / "table/data", tmp_path / "**/*.csv", files):
        with pytest.raises(ValueError, match=r"table is .* deleted rows: pass"):
            Files(paths)
    assert read(files[0]) == {"x": [1]}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folders_key_is_missing_only_by_hives_own_name(read, save, tmp_path, suffix):
    for region in ("EU", "NA", "__HIVE_DEFAULT_PARTITION__"):
        path = save("", f"year=2024/region={region}/part.{suffix}")
        getattr(pl.DataFrame({"x": [1]}), f"write_{suffix}")(path)
    expected = {"x": [1] * 3, "year": [2024] * 3, "region": ["EU", "NA", None]}
    assert read(tmp_path) == read(tmp_path / "year=2024") == read(tmp_path, labels=["region"]) == expected
    assert read(tmp_path / "year=2024/region=NA", ["region"]) == {"region": ["NA"]}
    assert Files(tmp_path / f"*/*/*.{suffix}").schema.index == set()
    assert Files(tmp_path / "year=2024").schema.index == {"year"}


def test_na_is_asked_about_when_each_region_has_its_file(read, save, tmp_path):
    for region in ("EU", "NA", "APAC"):
        save(f"region,y\n{region},1\n", f"{region}.csv")
    with pytest.raises(ValueError, match=r"line 2 of .*NA.csv.*text_values"):
        read(tmp_path)


def test_ids_come_as_they_are_stored(save, tmp_path):
    table = Files(save("id,x\n007,1.50\nNA,2\n,3\n"))
    (rows,) = table.batches(Request(["x"], verbatim=["id", "x"]))
    assert rows.columns["x"].to_list() == [1.5, 2, 3]
    assert [rows.columns[Role(KEPT.part, j)].to_list() for j in range(2)] == [
        ["007", "NA", None],
        ["1.50", "2", "3"],
    ]
    pl.DataFrame({"id": [7], "x": [1]}).write_parquet(tmp_path / "typed")
    typed, mixed = Files(tmp_path / "typed"), Files([tmp_path / "typed", *table.paths])
    assert [files.is_typed("id") for files in (table, typed, mixed)] == [False, True, False]
    assert [
        next(files.batches(Request(["x"], verbatim=["id"]))).columns[KEPT][0] for files in (typed, mixed)
    ] == [7, "7"]


def test_files_may_lie_on_different_drives(read, save, examples):
    """Under Wine, these two do."""
    more = save("population,sales\n3,70\n")
    assert len(read([examples / "pizza.csv", more])["sales"]) == 11
