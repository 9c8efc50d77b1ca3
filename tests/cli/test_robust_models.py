"""A saved model with robust errors."""


def test_new_rows_are_refused_in_the_words_of_the_command(run, shops):
    assert run("shops.csv -y y -x a --robust --save model").status == 0
    complaint = run("shops.csv --load model").complaint
    assert "--robust" in complaint
    assert "()" not in complaint
