import pandas as pd
import pytest


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("label", [None, "All", "All regions", "Insgesamt", "合計"])
def test_a_row_of_sums_is_found_whatever_its_label(read, tmp_path, label, suffix):
    rows = [("ab"[i % 2], i + 1, i * i + 0.5) for i in range(8)]
    frame = pd.DataFrame([*rows, (label, 36, 144), *rows[:5]], columns=["g", "x", "y"])
    path = tmp_path / f"data.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    with pytest.raises(ValueError, match=r" 10 of .* totals row"):
        read(path)
    assert len(read(path, skip_footer=0)["x"]) == 14
