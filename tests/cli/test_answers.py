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
