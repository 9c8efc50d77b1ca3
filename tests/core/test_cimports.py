import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / ".ci" / "check-cimports"
pytestmark = pytest.mark.skipif(not CHECK.exists(), reason="needs the repository")


def check(*folder):
    return subprocess.run([sys.executable, CHECK, *folder], capture_output=True, text=True, check=False)


def test_the_cores_cimports_point_down():
    assert check().returncode == 0


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"rows/a.pxd": "from streamols._core.solve.b cimport f", "solve/b.pxd": ""}, "not below"),
        ({"batched/a.pyx": "from streamols._core.residuals cimport b", "residuals/b.pxd": ""}, "not below"),
        (
            {"rows/a.pyx": "cimport streamols._core.rows.b", "rows/b.pxd": "cimport streamols._core.rows.a"},
            "circle",
        ),
        ({"other/a.pxd": ""}, "no layer"),
    ],
)
def test_the_check_fails_on_a_cimport_that_does_not(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    outcome = check(tmp_path)
    assert outcome.returncode == 1
    assert message in outcome.stderr
