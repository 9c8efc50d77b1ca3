"""Against moto's S3 server on loopback. Every call names that endpoint, and made-up keys."""

import copy
import gzip
import io
import json
import logging
import lzma
import os
import pickle
import traceback
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

import numpy as np
import polars as pl
import pytest
from servers import require

import streamols as so
from streamols._cli import main
from streamols._data.files.source import Files
from streamols._data.request import Request
from streamols._data.urls import redacted

KEY, SECRET = "made-up-key", "made/up+secret"


class Server:
    """It counts the bytes of objects that it serves, and answers as `fault` says where that gives a
    status."""

    def __init__(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.moto_server.werkzeug_app import create_backend_app
        from moto.s3.models import s3_backends
        from werkzeug.serving import make_server

        self._app, self.backend = create_backend_app("s3"), s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self.http = make_server("127.0.0.1", 0, self, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.server_port}"
        self.storage = {
            "key": KEY,
            "secret": SECRET,
            "endpoint_url": self.endpoint,
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"retries": {"total_max_attempts": 1}},
        }
        self.options = {"storage_options": self.storage}

    def reset(self):
        if "bucket" not in self.backend.buckets:
            self.backend.create_bucket("bucket", "us-east-1")
        for key in list(self.backend.buckets["bucket"].keys):
            self.backend.delete_object("bucket", key)
        self.n_bytes, self.n_requests, self.fault = 0, 0, lambda request: None

    def __call__(self, request, respond):
        self.n_requests += 1
        if status := self.fault(request):
            respond(status, [("Content-Type", "application/xml")])
            code = "AccessDenied" if status.startswith("403") else "InvalidObjectState"
            return [f"<Error><Code>{code}</Code><Message>{KEY} {SECRET}</Message></Error>".encode()]
        body = b"".join(self._app(request, respond))
        self.n_bytes += len(body) * ("HTTP_RANGE" in request)
        return [body]

    def put(self, key, content, **keywords):
        if isinstance(content, pl.DataFrame):
            getattr(content, f"write_{key.rpartition('.')[2]}")(file := io.BytesIO(), **keywords)
            content = file.getvalue()
        self.backend.put_object("bucket", key, content)
        return f"s3://bucket/{key}"

    def public(self, key, content):
        from moto.s3.models import get_canned_acl

        self.put(key, content)
        self.backend.get_object("bucket", key).set_acl(get_canned_acl("public-read"))
        return f"{self.endpoint}/bucket/{key}"


@pytest.fixture(scope="module")
def server():
    require(all(map(find_spec, ["moto", "flask", "s3fs"])), "moto, flask and s3fs")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        server = Server()
        # For the calls that give no options.
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "key-of-the-environment")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        Thread(target=server.http.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.http.shutdown()
        server.http.server_close()


@pytest.fixture
def s3(server):
    server.reset()
    return server


@pytest.fixture
def rows(rng):
    x, kind = rng.standard_normal(9000), rng.choice(["north", "south", "east"], 9000)
    return pl.DataFrame({"y": x + (kind == "east") + rng.standard_normal(9000), "x": x, "kind": kind})


def assert_same(found, expected):
    assert found.to_dict().keys() == expected.to_dict().keys()
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-10)
    np.testing.assert_allclose(found.std_errors, expected.std_errors, rtol=1e-10)


def complaint(call, *arguments, **keywords):
    """All that a traceback would show of the error, and of any that led to it."""
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        call(*arguments, **keywords)
    assert caught.value.__cause__ is None
    errors = [caught.value, caught.value.__context__]
    return "".join(line for error in errors if error for line in traceback.format_exception_only(error))


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.ipc", "a.csv.gz", "a.csv.xz", "b[1] ü.csv"])
def test_an_object_gives_the_fit_of_its_rows(s3, rows, name):
    pack = {"gz": gzip.compress, "xz": lambda data: lzma.compress(data, preset=0)}.get(name[-2:])
    url = s3.put(name, pack(rows.write_csv().encode()) if pack else rows)
    assert_same(so.regress(url, "y", read_options=s3.options), so.regress(rows, "y"))


@pytest.mark.usefixtures("small_blocks")
def test_text_is_fetched_about_once_however_small_its_blocks(s3, rows):
    url = s3.put("a.csv", text := rows.write_csv().encode())
    assert_same(so.regress(url, "y", read_options=s3.options), so.regress(rows, "y"))
    assert s3.n_requests < 12
    assert s3.n_bytes < len(text) + 2 * (1 << 17) + 1  # the head is read for the header and for the kinds


@pytest.mark.parametrize("suffix", ["parquet", "ipc"])
def test_only_the_columns_in_use_are_fetched(s3, rng, suffix):
    wide = pl.DataFrame(rng.standard_normal((40_000, 40)), schema=[f"c{j}" for j in range(40)])
    url = s3.put(f"wide.{suffix}", wide)
    assert_same(so.regress(url, "c7", ["c30"], read_options=s3.options), so.regress(wide, "c7", ["c30"]))
    assert 0.9 < s3.n_bytes / (2 * 40_000 * 8) < 1.6  # of twenty times as many


def test_a_listing_of_over_a_thousand_parts_is_read_whole_and_in_order(s3):
    for number in range(1010):
        s3.put(f"many/part-{number}.csv", b"x\n%d\n" % number)
    batches = Files("s3://bucket/many", s3.options).batches(Request(["x"]))
    assert [x for batch in batches for x in batch.columns["x"]] == list(range(1010))


@pytest.mark.parametrize(
    "pattern",
    [
        "t",
        "t/",
        "t/*",
        "t/**/*.parquet",
        "t/kind=*/p?.parquet",
        "t/kind=east",
        "t/kind=[es]*",
        "*/kind=east/p1.*",
    ],
)
def test_folders_and_globs_mean_what_they_do_on_disk(s3, rows, tmp_path, read, save, pattern):
    for (kind,), part in rows.head(60).partition_by("kind", as_dict=True, include_key=False).items():
        for number, half in enumerate([part[:5], part[5:]]):
            half.write_parquet(file := io.BytesIO())
            for store in (s3.put, lambda name, content: save(content, name)):
                store(f"t/kind={kind}/p{number}.parquet", file.getvalue())
                store(f"t/kind={kind}/.p{number}.parquet.crc", b"1")
                store("t/_SUCCESS", b"")
                store("t2/other.csv", b"a\n1\n")
    s3.put("t/", b"")
    url, path = f"s3://bucket/{pattern}", f"{tmp_path}/{pattern}"
    assert Files(url, s3.options).schema == Files(path).schema
    assert read(url, **s3.options) == read(path)


def test_a_list_may_mix_objects_and_files(s3, rows, tmp_path):
    rows[:100].write_csv(tmp_path / "a.csv")
    parts = [tmp_path / "a.csv", s3.put("b.parquet", rows[100:200]), s3.put("c.csv", rows[200:])]
    assert_same(so.regress(parts, "y", read_options=s3.options), so.regress(rows, "y"))
    assert "twice" in complaint(so.regress, [parts[2], "s3://bucket/*.csv"], "y", read_options=s3.options)
    assert "twice" in complaint(so.regress, [parts[2], "s3a://bucket/c.csv"], "y", read_options=s3.options)


def test_a_folder_whose_name_would_pass_for_a_glob_is_that_folder(s3, read):
    s3.put("run[1]/a.csv", b"x\n1\n2\n")
    s3.put("run1/a.csv", b"x\n3\n4\n")
    assert read("s3://bucket/run[1]", **s3.options) == {"x": [1, 2]}
    assert read("s3://bucket/run[12]", **s3.options) == {"x": [3, 4]}


@pytest.mark.parametrize("pattern", ["t", "t/*.parquet", "t/p*", "t/a=1", "*/a=1/*"])
@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/x"])
def test_a_table_with_a_log_is_refused(s3, rows, pattern, log):
    for key in ("t/p.parquet", "t/a=1/p.parquet"):
        s3.put(key, rows[:9])
    s3.put(f"t/{log}", b"{}")
    assert "deleted rows" in complaint(Files, f"s3://bucket/{pattern}", s3.options)


def test_every_call_takes_a_url(s3, rows, tmp_path):
    url, given = s3.put("a.parquet", rows), {"read_options": s3.options}
    result, expected = so.regress(url, "y", **given), so.regress(rows, "y")
    # The environment's key is turned away, so these show that a result remembers its own.
    s3.fault = lambda request: KEY not in request["HTTP_AUTHORIZATION"] and "403 Forbidden"
    assert_same(result.robust(url), expected.robust(rows))
    assert_same(
        result.update(url).robust([url, s3.put("b.csv", rows)]), expected.update(rows).robust([rows] * 2)
    )
    np.testing.assert_allclose(result.predict(url), expected.predict(rows))
    (tmp_path / "out.csv").touch()
    result.intervals(url, keep=["kind"], out=tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["kind"].equals(rows["kind"])
    assert str(result.diagnose(url)) == str(expected.diagnose(rows))
    assert str(so.regress_by(url, "y", by="kind", **given)) == str(so.regress_by(rows, "y", by="kind"))
    assert "permission denied" in complaint(copy.deepcopy(result).predict, url)
    s3.fault = lambda request: None
    np.testing.assert_allclose(
        so.LinearRegression().fit(url, "y").coef_, so.LinearRegression().fit(rows, "y").coef_
    )


def test_the_command_takes_a_url(s3, rows, capsys):
    url, flag = s3.put("a.csv", rows), ["--storage-options", json.dumps(s3.storage)]
    assert main([url, "-y", "y", "--robust", "--diagnose", "--json", *flag]) == 0
    printed = capsys.readouterr().out
    assert SECRET not in printed
    expected = so.regress(rows, "y", robust=True).to_dict()["std_errors"]
    assert json.loads(printed)["std_errors"] == pytest.approx(expected)
    assert main([url, "-y", "y", "--storage-options", f"secret={SECRET}"]) == 2
    assert SECRET not in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("status", ["403 Forbidden", "400 Bad Request"])
def test_a_read_that_fails_midway_names_the_object_and_changes_nothing(s3, rows, suffix, status):
    for number in range(3):
        s3.put(f"t/p{number}.{suffix}", rows)
    model = so.LinearRegression().fit(rows, "y")
    before, files = model.coef_.copy(), Files("s3://bucket/t", s3.options)
    s3.fault = lambda request: f"p2.{suffix}" in request["PATH_INFO"] and status
    said = complaint(model.partial_fit, files, "y")
    assert f"cannot read s3://bucket/t/p2.{suffix}: " in said
    assert KEY not in said
    np.testing.assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("n_rows", [8000, 9000], ids=["shorter", "as long"])
def test_an_object_that_is_replaced_while_it_is_read_is_an_error(s3, rows, n_rows):
    files = Files(s3.put("a.csv", rows), s3.options)
    s3.put("a.csv", rows.reverse().head(n_rows))
    assert "a.csv changed while it was read" in complaint(so.regress, files, "y")


def test_what_is_not_there_is_named(s3):
    for url in ("s3://bucket/none.csv", "s3://bucket/*.csv", "s3://no-bucket/a.csv"):
        with pytest.raises(FileNotFoundError, match="no file matches s3://"):
            so.regress(url, "y", read_options=s3.options)
    assert "must be a dict" in complaint(Files, "s3://bucket/a.csv", {"storage_options": SECRET})
    said = complaint(Files, "s3://bucket/a.csv", {"storage_options": s3.storage | {"pass_word": SECRET}})
    assert "takes no 'pass_word'" in said


def test_no_credential_is_kept_and_a_loaded_model_fetches_nothing(s3, rows, tmp_path):
    url, options = s3.put("a.csv", rows), s3.options | {"skip_rows": 0}
    signed = s3.public("b.csv", rows).replace("//", "//user:hunter2@") + "?token=hunter2"
    results = [
        so.regress(url, "y", read_options=options),
        so.regress(signed, "y", read_options={"skip_rows": 0}),
    ]
    groups = so.regress_by(url, "y", by="kind", read_options=options)
    n_requests = s3.n_requests
    for result in results:
        result.save(tmp_path / "model")
        summary = result._solution.summary
        texts = [
            str(result),
            result.summary()._repr_html_(),
            json.dumps(result.to_dict()),
            repr(summary.reading),
        ]
        kept = b"".join(
            [(tmp_path / "model").read_bytes(), *map(pickle.dumps, [result, summary, groups, texts])]
        )
        assert [
            word for word in (KEY, SECRET, "hunter2", "127.0.0.1", "bucket") if word.encode() in kept
        ] == []
        assert_same(so.load(tmp_path / "model").update(rows), so.regress([rows, rows], "y"))
    assert s3.n_requests == n_requests


def test_no_message_shows_the_credentials_of_a_url(s3):
    def signed(url):
        return url.replace("//", "//user:hunter2@") + "?token=hunter2"

    bad_cell = signed(s3.public("bad.csv", b"y,x\n1,2\n2,3\n3,1..5\n"))
    said = [
        complaint(so.regress, bad_cell, "y"),
        complaint(so.regress, signed(f"{s3.endpoint}/bucket/none.csv"), "y"),
        complaint(so.regress, "s3://user:hunter2/x@bucket/bad.csv", "y", read_options=s3.options),
        complaint(so.regress, "s3://bucket/bad.csv?X-Amz-Signature=hunter2", "y", read_options=s3.options),
        complaint(so.regress, Path(bad_cell), "y"),
    ]
    assert "line 4 of http://***@127.0.0.1" in said[0]
    assert [text for text in said if "hunter2" in text or ".csv" not in text] == []


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://bucket/a@b/part-?.csv", None),
        ("abfss://container@account/a.csv", None),
        ("data:2024/a?b=c.csv", None),
        ("C:/a@b:c@d.csv", None),
        ("https://token@host/a.csv#key", "https://***@host/a.csv"),
        ("ftp://me:a/b@c@host/a.csv", "ftp://***@host/a.csv"),
        ("az://container/a.csv?sv=1&sig=a/b", "az://container/a.csv"),
    ],
)
def test_only_credentials_are_left_out_of_a_url(url, shown):
    assert redacted(url) == (shown or url)


@pytest.mark.parametrize("kind", [str, Path])
def test_nothing_is_written_to_a_url_nor_loaded_from_one(rows, tmp_path, monkeypatch, capsys, kind):
    monkeypatch.chdir(tmp_path)
    rows.write_csv("a.csv")
    result, url = so.regress(rows, "y"), kind("s3://user:hunter2@bucket/out.csv")
    said = [complaint(result.save, url), complaint(so.load, url), complaint(result.intervals, rows, out=url)]
    for flag in ("--save", "--influence", "--html"):
        assert main(["a.csv", "-y", "y", flag, str(url)]) == 1
        said.append(capsys.readouterr().err)
    assert [text for text in said if "is a URL" not in text or "hunter2" in text] == []
    assert os.listdir() == ["a.csv"]


@pytest.mark.parametrize("kind", [so.LinearRegression, so.LassoCV])
def test_an_estimator_takes_storage_options_and_saves_none(s3, rows, kind, tmp_path):
    url, keys = s3.put("a.parquet", rows), set()
    s3.fault = lambda request: keys.add(KEY in request["HTTP_AUTHORIZATION"])
    model = kind(formula="y ~ x + kind").fit(url, read_options=s3.options)
    model.partial_fit(url, read_options=s3.options).save(tmp_path / "model")
    for saved in (pickled := pickle.dumps(model), (tmp_path / "model").read_bytes()):
        assert not any(text.encode() in saved for text in (KEY, SECRET, s3.endpoint))
    model = pickle.loads(pickled)
    np.testing.assert_allclose(model.predict(url, read_options=s3.options), model.predict(rows))
    np.testing.assert_allclose(model.score(url, read_options=s3.options), model.score(rows))
    assert keys == {True}
