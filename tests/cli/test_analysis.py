import gzip
import io
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import streamols as so


def test_it_prints_the_summary(run):
    assert run("pizza.csv -y sales") == (0, f"{so.regress('pizza.csv', 'sales').summary()}\n", "")


@pytest.mark.parametrize(
    "line",
    [
        "pizza.csv -y sales -x population",
        "-y ' SALES' pizza.csv",
        "pizza.csv --formula 'Sales ~ population'",
        "'piz*.csv' -y sales --threads 1",
    ],
)
def test_json_has_the_results_names(run, line):
    values = run(f"{line} --json").json
    assert (values["terms"], values["nobs"]) == (["Intercept", "population"], 10)
    assert values["params"] == pytest.approx([60, 5])
    assert values["rsquared"] == pytest.approx(14200 / 15730)


@pytest.mark.parametrize(
    ("options", "formula", "fitting"),
    [
        ("-x a b", "a + b", {}),
        ("-x a,B -x noise", "a + b + noise", {}),
        ("-x a b --no-intercept", "a + b - 1", {}),
        ("-x town --categorical TOWN", "C(town)", {}),
        ("-x kind --baseline kind=q", "C(kind, Treatment('q'))", {}),
        ("--block a --block B", "a + b", {}),
        ("-x a b noise --stepwise --p-enter 0.001", "a + b", {}),
        ("-x a b noise --stepwise backward --p-remove 0.01", "a + b", {}),
        ("-x a --robust", "a", {"cov_type": "HC3"}),
        ("-x a --robust hc0", "a", {"cov_type": "HC0"}),
        ("-x a --lags 2", "a", {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
        ("--block a --block b --robust HC1", "a + b", {"cov_type": "HC1"}),
    ],
)
def test_the_options_give_the_model_that_statsmodels_fits(run, shops, options, formula, fitting):
    values, reference = (
        run(f"shops.csv -y y {options} --json").json,
        smf.ols(f"y ~ {formula}", shops).fit(**fitting),
    )
    assert values["params"] == pytest.approx(reference.params.tolist())
    assert values["std_errors"] == pytest.approx(reference.bse.tolist())


def test_weights_and_clusters_are_not_predictors(run, shops):
    model = "y ~ a + b + noise + kind"
    for options, reference in [
        ("-w town", smf.wls(model, shops, weights=shops["town"]).fit()),
        (
            "-w town --weight-kind frequency",
            smf.ols(model, shops.loc[shops.index.repeat(shops["town"])]).fit(),
        ),
        ("--cluster Town", smf.ols(model, shops).fit(cov_type="cluster", cov_kwds={"groups": shops["town"]})),
    ]:
        values = run(f"shops.csv -y y {options} --json").json
        assert sorted(values["std_errors"]) == pytest.approx(sorted(reference.bse))


def test_the_extras_appear_in_text_and_in_json(run, shops):
    line = "shops.csv -y y --stepwise --explain --diagnose --durbin-watson"
    text, values = run(line).out, run(f"{line} --json").json
    assert "optimistic" in text
    assert values["explanation"] in text
    assert "Linearity: looks fine" in text
    assert values["steps"]["changes"]["entered"][:2] == ["a", "b"]
    assert values["diagnostics"]["durbin_watson"] == pytest.approx(values["durbin_watson"])


def test_when_no_term_enters_the_intercept_is_reported(run, shops):
    values = run("shops.csv -y y -x noise --stepwise --p-enter 1e-9 --diagnose --html r.html --json").json
    assert values["params"] == pytest.approx([shops["y"].mean()])


def test_a_warning_is_one_plain_line(run, shops):
    shops.assign(twice=2 * shops["a"]).to_csv("shops.csv", index=False)
    status, out, err = run("shops.csv -y y -x a twice --json")
    assert (status, '"aliased": ["twice"]' in out, "NaN" in out) == (0, True, False)
    assert re.fullmatch(r"streamols: warning: .*'twice'\n", err)


def test_standard_input_serves_every_pass(run, folder):
    data, line = (folder / "pizza.csv").read_bytes(), "-y sales --robust --diagnose --influence rows.csv"
    expected = run(f"pizza.csv {line}")
    assert run(f"- {line}", data) == run(line, gzip.compress(data)) == expected
    assert run("pizza.csv - -y sales --json", data).json["nobs"] == 20
    assert "line 4 of standard input" in run("-y sales", data.replace(b"88", b"8..8")).complaint
    assert "standard input is empty" in run("-y sales").complaint


def test_predictions_have_intervals(run):
    printed = pd.read_csv(io.StringIO(run("pizza.csv -y sales --predict new.csv").out))
    assert printed.iloc[1].tolist() == pytest.approx([1, 110, 98.583, 121.417, 76.127, 143.873], abs=1e-3)
    assert "ANOVA" in run("pizza.csv -y sales --predict - -o out.csv", b"population\n16\n10\n").out
    assert pd.read_csv("out.csv").equals(printed)
    values = run("pizza.csv -y sales --predict new.csv --alpha 0.5 --json").json["predictions"]
    assert values["fitted"] == pytest.approx([140, 110])
    assert values["low"][1] > 90


def test_the_layout_of_the_data_is_not_assumed_of_the_new_rows(run, folder):
    line = "pizza.csv -y sales --skip-footer 1 --decimal . --json --predict"
    (folder / "bare.csv").write_text("1\n2\n3\n")
    assert len(run(f"{line} bare.csv --predict-column-names population").json["predictions"]["fitted"]) == 3


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("rows.csv", pd.read_csv),
        ("rows.csv.gz", pd.read_csv),
        ("rows.TSV", pd.read_table),
        ("rows.parquet", pd.read_parquet),
    ],
)
def test_the_per_row_table_has_a_row_for_each_row_of_each_part(run, shops, name, read):
    shops.loc[70, "a"] = np.nan
    shops[:50].to_csv("part-1.csv", index=False)
    shops[50:].to_csv("part-2.csv", index=False)
    assert run(f"part-1.csv part-2.csv -y y -x a b --influence {name} --dfbetas").status == 0
    table, reference = read(name), smf.ols("y ~ a + b", shops).fit().get_influence()
    assert table["row"].tolist() == list(range(120))
    assert table.iloc[70, 1:].isna().all()
    assert table["cooks_distance"].dropna().tolist() == pytest.approx(reference.cooks_distance[0])
    assert table["dfbetas[b]"].dropna().tolist() == pytest.approx(reference.dfbetas[:, 2])


def test_no_name_becomes_a_spreadsheet_formula(run, shops):
    shops.rename(columns={"a": '=1;=2"\x1b'})[['=1;=2"\x1b', "y"]].to_parquet("odd.parquet")
    header = run("odd.parquet -y y --influence - --dfbetas").out.splitlines()[0]
    assert header.endswith(r',"dfbetas[=1;=2""\x1b]"')


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_whole_in_itself_and_shows_names_as_text(run, shops, folder):
    names = {"a": "<b>$x_1$", "y": "</title><script>价格"}
    shops.rename(columns=names).to_csv("shops.csv", index=False)
    status, _, err = run(f"shops.csv -y '{names['y']}' -x '{names['a']}' --explain --html report.html")
    assert (status, err) == (0, "")
    html = (folder / "report.html").read_text(encoding="utf-8")
    page = Page(html)
    assert not page.tags & {"b", "script", "link"}
    assert all(words in page.text for words in [*names.values(), "ANOVA", "constant variance", "looks fine"])
    assert str(folder) not in html
    fit, *residuals = (
        "".join(ElementTree.fromstring(b64decode(link.removeprefix("data:image/svg+xml;base64,"))).itertext())
        for link in page.links
    )
    assert all(name in fit for name in names.values())
    assert "Normal P-P" in "".join(residuals)


def test_the_page_opens_with_the_answer_and_folds_the_rest(run, examples, folder):
    run(f"{examples / 'seven-points.csv'} -y y --explain --html report.html")
    opening, *folds = (folder / "report.html").read_text(encoding="utf-8").split("<details")
    page = Page(opening)
    places = [page.text.index(words) for words in ("y = 0.798561 + 1.56115 * x", "0.849", "✓ looks fine")]
    assert places == sorted(places)
    assert "✕ violated" in page.text
    assert len(page.links) == 1
    assert "table" not in page.tags
    is_open = {fold.split("<summary>")[1].split("<")[0]: fold.startswith(" open") for fold in folds}
    assert [title for title in is_open if is_open[title]] == [
        "Coefficients",
        "Least squares for y, step by step",
    ]
    assert {"ANOVA", "Diagnostics", "Plots of the residuals"} < set(is_open)


def test_the_page_of_a_model_in_steps_opens_with_the_last(run, shops, folder):
    run("shops.csv -y y --block a --block b --html report.html")
    opening, rest = (folder / "report.html").read_text(encoding="utf-8").split("<details", 1)
    assert f"<dd>{so.regress(shops, 'y', ['a', 'b']).rsquared:.4g}</dd>" in opening
    assert "Hierarchical regression" in rest


def test_column_names_may_be_joined_by_commas_as_predictors_may(run):
    fit = run("-y b --column-names a,b --json", stdin=b"1,3\n2,5\n4,9\n").json
    assert fit["params"] == pytest.approx([1, 2])
