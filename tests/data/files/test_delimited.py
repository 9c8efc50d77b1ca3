import bz2
import csv
import gzip
import io
import lzma
import os

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamols._data.files import delimited
from streamols._data.files.source import Files
from streamols._data.request import Request

CLEAN = "x,y,cut\n1.5,10,Good\n-2.25,20,Very Good\n3,40,Idéal\n"
EXPECTED = {"x": [1.5, -2.25, 3], "y": [10, 20, 40], "cut": ["Good", "Very Good", "Idéal"]}
HEADER, _, BODY = CLEAN.partition("\n")

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": 'x      y  cut\n 1.5  10  Good\n-2.25 20 "Very Good" \n 3    40  Idéal\n',
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Windows-1252 with CR": CLEAN.replace("\n", "\r").encode("cp1252"),
    "spaces and tabs": 'x \ty   cut\n1.5\t\t10  Good\n-2.25 20\t"Very Good"\n\t3    40  Idéal\n',
    "spaces and one tab": 'x\ty  cut\n1.5\t10  Good\n-2.25\t20  "Very Good"\n3\t40  Idéal\n',
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "title": "Sales, by cut\n\n" + CLEAN,
    "title with CRCRLF": ("Sales\n" + CLEAN).replace("\n", "\r\r\n"),
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "export notes": "Exported,2024-01-31\nRows,3\n" + CLEAN,
    "comments": "# made by hand\n# in 2024\n" + CLEAN,
    "group names": "size,size,kind\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("Good\n", "Good\n\n  \n") + "\n\n",
    "rows of separators": CLEAN.replace("Good\n", "Good\n,,\n") + ",,\n",
    "no last line end": CLEAN.rstrip(),
    "padding": CLEAN.replace(",", " , "),
    "space before quotes": CLEAN.replace("Very Good", ' "Very Good"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER + ",\n" + BODY,
    "row labels": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "row labels above an empty row": ",x,y,cut\n\n" + "".join(f"a,{line}\n" for line in BODY.splitlines()),
    "write.table": '"x" "y" "cut"\n"1" 1.5 10 "Good"\n"2" -2.25 20 "Very Good"\n"3" 3 40 "Idéal"\n',
    "write.table with commas": '"x","y","cut"\n"a",1.5,10,"Good"\n"b",-2.25,20,"Very Good"\n"c",3,40,"Idéal"',
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


def long_file(replaced=None, n=3000):
    lines = ["x,y,cut"] + [f"{i},{i}.5,{'ab'[i % 2]}" for i in range(n)]
    for number, line in (replaced or {}).items():
        lines[number - 1] = line
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, save, variant):
    path = save(SAME_AS_CLEAN[variant], "no-suffix")
    assert read(path) == EXPECTED
    assert read(path, ["y", "x"]) == {"y": EXPECTED["y"], "x": EXPECTED["x"]}


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            HEADER + "\n(in cm)\n" + BODY,
            "line 2 .* note .*skip_rows",
            {"skip_rows": 2, "column_names": [*EXPECTED]},
        ),
        (
            HEADER + "\ncm,kg,\n" + BODY,
            "line 2 .* note .*skip_rows",
            {"skip_rows": 2, "column_names": [*EXPECTED]},
        ),
        (BODY, "no header.*column_names", {"column_names": ["x", "y", "cut"]}),
        (CLEAN + "\nSource: a survey\n", "line 6 .* 1 field .*skip_footer", {"skip_footer": 1}),
        (CLEAN + "Total,70,\nSource: me,,\n", "line 5 .*(Total|totals)", {"skip_footer": 2}),
    ],
)
def test_a_refusal_names_the_option_that_mends_it(read, save, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(save(content))
    assert read(save(content), **options) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y", "no rows"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2 .* 4 fields where 2"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3 .* quoted"),
        ("x,y\nkg,cm\n1,2\n3,4\n", "line 2 .* 'kg' is not a number"),
        ("x,y\n1,2\n3,4\nx,y\n5,6\n", "line 4 .* repeats the header"),
        ("город,y\nМосква,2\n".encode("cp1251"), "encoding"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not in a format"),
        (gzip.compress(long_file().encode(), mtime=0)[:-200], "cut short"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_is_refused_in_one_line(read, save, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(save(content))
    assert "data.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("columns", [["x"], ["x", "y", "cut"]])
@pytest.mark.parametrize(
    "replaced",
    [{2500: "1,2"}, {2500: "1,2,5,a"}, {2500: "1,2,5,"}, {2500: "1,2", 2501: "1,2,3,a"}, {2500: '1,"2,a"'}],
)
def test_a_ragged_line_is_found_whichever_columns_are_read(read, save, replaced, columns):
    with pytest.raises(ValueError, match=r"line 2500 of .* fields"):
        read(save(long_file(replaced)), columns)


def test_a_truncated_last_line_is_refused(read, save):
    with pytest.raises(ValueError, match=r"line 3001 .* cut short"):
        read(save(long_file()[:-5]), ["x"])


def test_whole_numbers_then_decimals_are_floats_throughout(read, save):
    assert read(save("x\n" + "1\n" * 60_000 + "2.5\n"))["x"] == [1.0] * 60_000 + [2.5]


@pytest.mark.usefixtures("small_blocks")
def test_lines_are_counted_through_titles_gaps_and_quoted_newlines(read, save):
    text = "Title\n\n" + long_file({10: '1,2,"a\nb\nc"', 700: "", 2000: "12..5,1,a"})
    with pytest.raises(ValueError, match=r"line 2004 of .*data.csv, column 'x': '12..5'"):
        read(save(text))


def test_inch_marks_do_not_join_lines(read, save):
    path = save('x,item\n1,5" pipe\n2,nail\n3,7" pipe\n4,9" bolt\n')
    assert read(path) == {"x": [1, 2, 3, 4], "item": ['5" pipe', "nail", '7" pipe', '9" bolt']}
    assert read(path, ["x"]) == {"x": [1, 2, 3, 4]}


def test_bytes_of_another_encoding_matter_only_in_the_columns_used(read, save):
    assert read(save(CLEAN.encode("cp1252")), ["y"]) == {"y": EXPECTED["y"]}


@pytest.mark.parametrize("label", ["Total", "Grand total:", ""])
def test_a_totals_row_never_passes_for_an_observation(read, save, label):
    path = save("Title\nshop,x,y\na,1,5\nb,2,3\nc,4,9\nd,3,1\n" + f"{label},10,18\n")
    with pytest.raises(ValueError, match=r"line 7 .* totals row.*skip_footer to 1"):
        read(path, ["x", "y"])
    assert read(path, ["x"], skip_footer=1) == {"x": [1, 2, 4, 3]}
    assert read(path, ["x"], skip_footer=0) == {"x": [1, 2, 4, 3, 10]}


def test_totals_are_found_above_a_skipped_note_and_between_groups(read, save):
    with pytest.raises(ValueError, match=r"line 4 .*skip_footer to 2"):
        read(save("shop,x\na,1\nb,2\nTotal,3\nSource: me\n"), skip_footer=1)
    with pytest.raises(ValueError, match=r"line 4 .* totals row: remove it"):
        read(save("shop,x\nEast,1\nEast,2\nEast Total,3\n" + "West,1\n" * 9))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (",shop,x\n0,a,1\n1,b,2\n2,c,4\n3,Total,7\n", 5),
        ("year,x,y\n2020,1,5\n2020,2,3\n2020,4,9\n2020,3,1\n2020,10,18\n", 6),
        ("shop,x,y\nAll shops,10,18\na,1,5\nb,2,3\nc,4,9\nd,3,1\n", 2),
        ("x,y\n1,5\n2,3\n4,9\n3,1\n10,18\n2.5,4.5\n", 6),
        ("shop,x\na,1\nb,2\nc,4\nTotal sales,7\n", 5),
        ("shop,x\na,1\nb,2\nc,4\nMedian,2\nSD,1.5\n", 5),
    ],
)
def test_totals_are_found_beside_labels_above_the_data_and_above_other_statistics(read, save, content, line):
    with pytest.raises(ValueError, match=f"line {line} .* totals row"):
        read(save(content))


@pytest.mark.parametrize(
    "labels", [["Population, total", "GDP", "Area"], ["Protein total", "Fat", "Protein total"]]
)
def test_a_measure_that_is_a_total_is_data(read, save, labels):
    assert read(save("what,y\n" + "".join(f'"{label}",1\n' for label in labels)))["what"] == labels


def test_a_level_named_average_is_data(read, save):
    assert read(save("rating,y\nAverage,1\nGood,5\nAverage,2\n"))["y"] == [1, 5, 2]


def test_names_may_be_years_empty_or_repeated(read, save):
    path = save("Title\ncountry,2019,2020,,z,z\nPeru,1,2,3,4,5\nChad,6,7,8,9,1\n")
    assert Files(path).schema.names == ("country", "2019", "2020", "column 4", "z")
    assert read(path, ["2020"]) == {"2020": [2, 7]}
    assert read(save("0,1\n5,6\n"), skip_rows=0) == {"0": [5], "1": [6]}


def test_a_single_column_keeps_its_spaces(read, save):
    assert read(save("net sales\n1.5\n2\n")) == {"net sales": [1.5, 2]}


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(
        st.tuples(
            st.integers(-(10**6), 10**6),
            st.text('ab,;" \n', max_size=6).map("a{}b".format),
            st.none() | st.floats(-0.99, 0.99),
        ),
        min_size=1,
        max_size=40,
    ),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_bytes=st.integers(1, 400),
)
def test_rows_and_lines_survive_any_cut_into_blocks(
    save, monkeypatch, rows, separator, line_end, quoting, block_bytes
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([("n", "note", "x"), *rows])
    table = Files(path := save(text.getvalue()), titles={path: "input"})
    batches = list(table.batches(Request(table.schema.names, labels=frozenset(["note"]))))
    assert [row for batch in batches for row in pl.DataFrame(batch.columns).rows()] == rows
    lines = [2 + at + sum(row[1].count("\n") for row in rows[:at]) for at in range(len(rows))]
    places = [batch.locate(row) for batch in batches for row in range(batch.n_rows)]
    assert places == [f"line {line} of input" for line in lines]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", [",", "\t", "|"])
@pytest.mark.parametrize(
    "notes",
    [["a;\n;b"], ["a;\n;\n;b"], ["a;b", "a;\n;b"], ["a\t\n\t\n\tb"], ["a;\n" * 300 + "b"], ["a;b"] * 99],
    ids=lambda notes: repr(notes)[:20],
)
def test_separators_and_newlines_within_fields_separate_nothing(read, save, notes, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerows([("n", "note", "x"), *((0, note, None) for note in notes)])
    expected = {"n": [0] * len(notes), "note": notes, "x": [None] * len(notes)}
    assert read(save(text.getvalue()), labels=["note"]) == expected


def test_of_two_separators_that_cut_as_many_lines_the_headers_counts(read, save):
    with pytest.raises(ValueError, match=r"line 4 .* 2 fields where 3"):
        read(save("n,note,x\n1,a;b,2\n3,c;d,4\n5,e;f\n"))


def test_a_first_row_without_numbers_is_not_taken_for_the_header(read, save):
    assert read(save(",g,y\nMazda,a,.\nFord,b,3\nFiat,a,4\n")) == {"g": ["a", "b", "a"], "y": [None, 3, 4]}


def test_a_quoted_gap_in_a_single_column_keeps_its_row(read, save):
    assert read(save('x\n1\n""\n\n2\n""\n')) == {"x": [1, None, 2, None]}


def test_a_series_that_doubles_is_data(read, save):
    assert len(read(save("day,cells\n" + "".join(f"{day},{2**day}\n" for day in range(25))))["day"]) == 25


def test_commas_in_the_text_of_write_table_separate_nothing(read, save):
    path = save('"y" "city"\n"1" 5 "Akron, OH"\n"2" 7 "Reno, NV"\n')
    assert read(path) == {"y": [5, 7], "city": ["Akron, OH", "Reno, NV"]}


@pytest.mark.parametrize("first", ["1", "north"])
def test_rows_above_a_wider_header_are_no_title(read, save, first):
    path = save("x,y\n" + f"{first},2\n" * 80 + "x,y,z\n" + "3,4,5\n" * 420)
    with pytest.raises(ValueError, match=r"data above the header in row 82.*skip_rows to 81"):
        read(path)
    assert len(read(path, skip_rows=81)["z"]) == 420


@pytest.mark.parametrize("code", ["-9,9", -9.9])
def test_a_missing_value_may_have_the_files_decimal_comma(read, save, code):
    assert read(save("x;y\n1,5;1\n-9,9;3\n4,5;5\n"), missing_values=[code])["x"] == [1.5, None, 4.5]


def test_a_single_column_has_decimal_commas_only_if_stated(read, save):
    path = save("x\r\n1,5\r\n2,75\r\n3,25\r\n")
    assert read(path, decimal=",") == {"x": [1.5, 2.75, 3.25]}
    with pytest.raises(ValueError, match="no header"):
        read(path)


def test_notes_with_several_values_are_skipped(read, save):
    notes = "Location,51.5,-0.12\nPeriod,2024-01-01,2024-12-31\nRange,0,100\n\n"
    assert read(save(notes + "a,b,c,d,e,f,g\n" + "1,2,3,4,5,6,7\n" * 9), ["a"]) == {"a": [1] * 9}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("n_before", [0, 20_000])
def test_the_encoding_is_found_wherever_it_first_shows(read, save, encoding, n_before):
    path = save(("town,y\n" + "Bonn,1\nUlm,2\n" * n_before + "Köln,3 €\n").encode(encoding))
    assert [cells[-1] for cells in read(path).values()] == ["Köln", 3]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
@pytest.mark.parametrize("n_rows", [1, 20_000])
def test_two_encodings_make_no_two_levels(read, save, encodings, n_rows):
    path = save(b"town,y\n" + b"".join("Köln,1\n".encode(encoding) * n_rows for encoding in encodings))
    with pytest.raises(ValueError, match="encoding"):
        read(path)
    assert len(read(path, ["y"])["y"]) == 2 * n_rows


def test_a_replacement_character_is_text(read, save):
    assert read(save("n\ufffd,y\na\ufffd,1\nb,2\n")) == {"n\ufffd": ["a\ufffd", "b"], "y": [1, 2]}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("piece", ["word, ", "word,\n"])
@pytest.mark.parametrize("line", [2, 500, 3001])
def test_a_field_may_be_very_long(read, save, piece, line):
    limit = csv.field_size_limit()
    assert len(read(save(long_file({line: f'1,2,"{piece * 40_000}"'})), ["x", "y"])["x"]) == 3000
    assert csv.field_size_limit() == limit < 200_000


@pytest.mark.parametrize("n_after", [5, 99_000])
@pytest.mark.parametrize("label", ["Total", "TOTAL:", "Subtotal", "East total", "Summe"])
@pytest.mark.parametrize(("form", "separator"), [("{}.5", ","), ("1.00{},5", ";")])
def test_a_total_is_found_wherever_it_stands(read, save, label, n_after, form, separator):
    total = "32" if separator == "," else "8.032"
    rows = [
        ("shop", "x"),
        *(("a", form.format(i)) for i in range(8)),
        (label, total),
        *[("b", "7")] * n_after,
    ]
    path = save("".join(separator.join(row) + "\n" for row in rows))
    with pytest.raises(ValueError, match=r"line 10 .* totals row"):
        read(path, ["x"])
    assert len(read(path, ["x"], skip_footer=0)["x"]) == 9 + n_after


def test_a_firm_or_a_level_called_total_is_data(read, save, rng):
    for names in (["Shell"] * 20 + ["Total"] + ["BP"] * 20, rng.choice(["Total", "Partial"], 3000)):
        lines = [f"{name},{rng.integers(5)},{rng.integers(9)}\n" for name in names]
        assert read(save("name,x,y\n" + "".join(lines)))["name"] == list(names)


@pytest.mark.parametrize(
    "content", ["north,12,30\nsouth,15,28\n", "a,2019\nb,2020\n", "a,2024-01-31\nb,2024-02-01\n"]
)
def test_a_first_row_of_words_and_whole_numbers_is_no_header(read, save, content):
    with pytest.raises(ValueError, match="no header"):
        read(save(content))


def test_numbers_name_columns_beside_a_word_that_does(read, save):
    assert read(save("0,1,y\n5,6,7\n")) == {"0": [5], "1": [6], "y": [7]}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "replacement", ["", long_file(n=2000), long_file({2900: "1,2"}), long_file().replace("5", "6")], ids=len
)
def test_a_file_that_changes_while_it_is_read_is_refused(save, replacement):
    os.utime(path := save(long_file()), (0, 0))
    batches = Files(path).batches(Request(["x"]))
    next(batches)
    save(replacement)
    with pytest.raises(ValueError, match="changed while it was read"):
        list(batches)
