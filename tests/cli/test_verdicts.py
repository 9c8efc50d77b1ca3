import numpy as np
import pandas as pd
import pytest
from calls import command

import streamols as so


def test_the_command_advises_flags(examples):
    assert "--exclude-rows 0" in " ".join(
        command(examples / "seven-points.csv", "-y", "y", "--diagnose").out.split()
    )


def test_the_command_notes_a_value_far_outside_the_data(examples):
    printed = command(examples / "seven-points.csv", "-y", "y", "--predict-at", "24", "100")
    assert printed.err.count("far outside the data") == 1
    assert "100 lies" in printed.err


@pytest.mark.parametrize(("n_labels", "verdict"), [(10, "doubtful"), (2, "looks fine")])
@pytest.mark.parametrize(("y", "x"), [("job", "pay"), ("pay", "job")])
def test_a_number_whose_every_value_has_a_label_is_doubtful(rng, tmp_path, n_labels, verdict, y, x):
    pyreadstat, path = pytest.importorskip("pyreadstat"), tmp_path / "jobs.sav"
    frame = pd.DataFrame({"job": np.arange(100.0) % 10, "pay": rng.normal(size=100)})
    labels = {"job": {code: f"trade {code}" for code in range(n_labels)}}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, variable_measure={"job": "scale"})
    table = so.regress(path, y, x).diagnose(path).assumptions
    assert table["verdict"][0] == verdict
    assert ("value of job has a label" in table["evidence"][0]) == (verdict == "doubtful")
