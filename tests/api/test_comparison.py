import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import statsmodels.formula.api as smf

import streamols as so

ODD = "[a]*b* _c_ <i>|$x$ \\input{y} &amp; #~^% `z` --"


def cells(html):
    table = ElementTree.fromstring(html[html.index("<table") : html.index("</table>")] + "</table>")
    return [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]


@pytest.fixture
def odd():
    return so.compare(so.regress({ODD: [1e9, 2e9, 3e9, 4e9], "y": [3, 5, 8, 8]}, "y"), names=[ODD])


def test_estimates_errors_and_stars_are_those_of_statsmodels(diamonds):
    data, formulas = diamonds[:300], ["price ~ carat", "price ~ depth + table + carat + x"]
    table = so.compare(
        so.regress(data, formula=formulas[0]), so.regress(data, formula=formulas[1], robust="HC1"), digits=5
    )
    rows = cells(table.to_html())
    at = {row[0]: i for i, row in enumerate(rows)}
    for j, (formula, kind) in enumerate(zip(formulas, ["nonrobust", "HC1"], strict=True), 1):
        reference = smf.ols(formula, data).fit(cov_type=kind, use_t=True)
        for term, p in reference.pvalues.items():
            estimate, error = rows[at[term]][j], rows[at[term] + 1][j]
            assert float(estimate.strip("*")) == pytest.approx(reference.params[term], rel=1e-4)
            assert float(error[1:-1]) == pytest.approx(reference.bse[term], rel=1e-4)
            assert estimate.count("*") == sum(p < level for level in (0.05, 0.01, 0.001))
        assert rows[at["R²"]][j] == f"{reference.rsquared:.5f}"
    assert rows[at["depth"]][1] == ""
    assert rows[at["N"]][1:] == ["300", "300"]
    assert rows[at["Standard errors"]][1:] == ["ordinary", "HC1"]
    assert str(table).endswith("* p < 0.05, ** p < 0.01, *** p < 0.001.")


@pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
def test_what_cannot_be_compared_is_told_apart():
    data = {"a": [1, 2, 3, 4], "b": [2, 4, 6, 8], "y": [3, 5, 8, 8]}
    rows = cells(so.compare(so.regress(data, "y", "a", fit_intercept=False), so.regress(data, "y")).to_html())
    assert rows[2] == ["Intercept", "", "1.50"]
    for row in (["b", "", "aliased"], ["R²", "", "0.900"], ["Uncentred R²", "0.980", ""]):
        assert row in rows


def test_absorbed_factors_have_a_row_each():
    class Within(so.Result):
        absorbed, rsquared_within = {"firm": 3}, 0.25

    plain = so.regress([1, 2, 3, 4], [3, 5, 8, 8])
    rows = cells(so.compare(plain, Within(plain._solution)).to_html())
    assert ["firm absorbed", "No", "Yes"] in rows
    assert ["Within R²", "", "0.250"] in rows


def test_names_stay_text_in_html_and_markdown(odd):
    rows = cells(odd._repr_html_())
    assert (rows[0][1], rows[4]) == (ODD, [ODD, "1.80e-09"])
    markdown = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    assert cells(markdown.render(odd.to_markdown())) == rows[:-1]


def test_names_stay_text_in_latex(odd):
    latex = odd.to_latex()
    assert r"\input" not in latex
    assert r"$1.80\times10^{-9}$" in latex
    assert {len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines()} == {0, 1}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no TeX")
def test_the_latex_compiles(odd, tmp_path):
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{odd.to_latex()}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-draftmode", "t.tex"], cwd=tmp_path, check=True, input=b"")


def test_wrong_arguments_are_named():
    result = so.regress([1, 2, 3, 4], [3, 5, 8, 8])
    with pytest.raises(ValueError, match="at least one"):
        so.compare()
    with pytest.raises(TypeError, match="its own argument"):
        so.compare([result, result])
    with pytest.raises(TypeError, match=r"result\(\)"):
        so.compare(so.LinearRegression())
    with pytest.raises(ValueError, match="but 1 name"):
        so.compare(result, result, names="ab")
    with pytest.raises(ValueError, match="digits"):
        so.compare(result, digits=0)


def test_weights_and_differing_baselines_get_rows():
    data = {"g": [*"abcabcab"], "w": [1, 2, 1, 3, 1, 2, 2, 1], "y": [3, 5, 8, 8, 12, 12, 4, 6]}
    options = [{}, {"weights": "w"}, {"weights": "w", "weight_kind": "frequency", "baseline": {"g": "b"}}]
    fits = [so.regress(data, formula="y ~ g", **own) for own in options]
    rows = cells(so.compare(*fits).to_html())
    assert ["Weights", "none", "w (precision)", "w (frequency)"] in rows
    assert ["g baseline", "a", "a", "b"] in rows
    assert not {"Weights", "g baseline"} & {row[0] for row in cells(so.compare(fits[0], fits[0]).to_html())}
