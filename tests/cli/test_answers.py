import pytest

import streamols as so

ASKED = (
    "shops.csv -y y -x a kind --contrast 'kind[q] - kind[p]' --marginal-means KIND --covariance --alpha 0.1"
)


def test_json_has_the_answers_at_the_level_asked(run, shops):
    found, result = run(f"{ASKED} --robust --json").json, so.regress(shops, "y", ["a", "kind"], robust="HC3")
    low = result.conf_int(0.1)[2, 0]
    assert found["contrasts"]["ci_low"] == pytest.approx([low])
    assert [found["conf_int"][2][0], found["coefficients"]["ci_low"][2]] == pytest.approx([low, low])
    assert found["marginal_means"]["KIND"]["ci_low"] == pytest.approx(
        result.marginal_means("kind", 0.1)["ci_low"]
    )
    assert found["coefficient_covariance"]["covariance"] == found["cov_params"]


@pytest.mark.usefixtures("shops")
def test_the_text_and_the_page_have_the_answers(run, folder):
    for report in (run(f"{ASKED} --digits 3 --html out.html").out, (folder / "out.html").read_text()):
        for words in ("Contrasts", "Marginal means of y by kind", "Covariances of the", "90% CI"):
            assert words in report


@pytest.mark.usefixtures("shops")
def test_forced_terms_enter_first(run):
    assert (
        run("shops.csv -y y --stepwise --force NOISE --json").json["steps"]["changes"]["entered"][0]
        == "noise"
    )
    assert "--stepwise" in run("shops.csv -y y --force noise").complaint
    assert (
        "--marginal-means needs" in run("shops.csv -y y --marginal-means kind --predict shops.csv").complaint
    )


def test_best_subsets_are_those_of_the_library(run, shops):
    expected = so.regress(shops, "y").best_subsets()
    assert run("shops.csv -y y --best-subsets --json").json["best_subsets"]["terms"] == [*expected["terms"]]
    assert run("shops.csv -y y --best-subsets 2 --robust --json").json["best_subsets"]["size"] == [1, 2]
    assert " a, b " in run("shops.csv -y y --best-subsets 2").out
    assert "from 1" in run("shops.csv -y y --best-subsets 0").complaint


def test_a_file_to_predict_gets_one_warning_of_its_far_rows(run, shops, folder):
    (folder / "far.csv").write_text("a,b\n0,0\n9,0\n1,-40\n,1\n")
    done = run("shops.csv -y y -x a b --predict far.csv")
    assert (done.status, done.out.count("\n"), done.err.count("\n")) == (0, 5, 1)
    assert "row 2 to predict, the farthest of 2 such rows, lies far outside the data: there b is" in done.err
    assert run("shops.csv -y y -x a b --predict shops.csv").err == ""


def test_the_explanation_has_the_digits_asked_for(run, shops):
    total = shops["a"].pow(2).sum()
    assert f"Σx² = {total:.12g}\n" in run("shops.csv -y y -x a --explain").out
    assert f"Σx² = {total:.4g}\n" in run("shops.csv -y y -x a --explain --digits 4").out
