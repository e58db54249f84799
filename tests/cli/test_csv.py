"""CSV as people save it."""

import pandas as pd
import pytest

from spark_resample import ResampleError
from spark_resample._engine.schema.columns import ColumnRequest
from spark_resample.cli.job import Settings
from spark_resample.cli.reading import read_input

CLEAN = '''amount,zip,account,note,label
1.5,01234,12345678901234567890,"a, ""b""",no
2.25,00501,12345678901234567891, padded ,no
,90210,12345678901234567892,NA,no
4.5,10001,12345678901234567893,é,yes
'''
ROWS = [
    (1.5, "01234", "12345678901234567890", 'a, "b"', "no"),
    (2.25, "00501", "12345678901234567891", " padded ", "no"),
    (None, "90210", "12345678901234567892", "NA", "no"),
    (4.5, "10001", "12345678901234567893", "é", "yes"),
]


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"a{mark} ", "a, ")


def read(spark, tmp_path, content, **settings):
    (path := tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    data = read_input(spark, Settings(input=str(path), **settings), [ColumnRequest("label")]).data
    assert data.columns == ["amount", "zip", "account", "note", "label"]
    return [tuple(row) for row in data.collect()]


SAVED = {
    "clean": CLEAN,
    "tabs": separated("\t"),
    "semicolons and decimal commas": separated(";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and blank rows": "Fraud cases, May\n,,,,\n" + CLEAN.replace("no\n", "no\n\n,,,,\n"),
    "lines that end in a separator": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace("\n,", "\nNA,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_reads_as_the_clean_file(spark, tmp_path, name):
    assert read(spark, tmp_path, SAVED[name]) == ROWS


def test_rows_whose_fields_join_up_to_the_title_stay(spark, tmp_path):
    (tmp_path / "in.csv").write_text("2021\nx,label,\n202,1,\n2021,,\n20,2,1\n")
    data = read_input(spark, Settings(input=str(tmp_path / "in.csv")), [ColumnRequest("label", "x")]).data
    assert [tuple(row) for row in data.collect()] == [(202, 1, None), (2021, None, None), (20, 2, "1")]


def test_quoted_line_breaks(spark, tmp_path):
    assert read(spark, tmp_path, CLEAN.replace("a, ", "a,\n"))[0][3] == 'a,\n"b"'


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (
            CLEAN.replace("\n,", "\nunknown,"),
            "'amount' should hold numbers.*'unknown'.*--na-values",
            {"na_values": ["unknown"]},
        ),
        pytest.param(
            CLEAN.encode("latin-1"),
            "--read-option encoding=",
            {"read_option": {"encoding": "ISO-8859-1"}},
            marks=pytest.mark.portable,
        ),
        pytest.param(
            CLEAN.encode("utf-16"),
            "--read-option encoding=",
            {"read_option": {"encoding": "UTF-16"}},
            marks=pytest.mark.portable,
        ),
        (separated(";").replace(".5", ",500").replace(".25", ",250"), "--decimal", {"decimal": ","}),
        (CLEAN + "Total,4\n", "doesn't have the header's 5 fields: 'Total,4'", None),
        (CLEAN.replace("NA,no", "NA,No"), "both 'No' and 'no'", None),
        (CLEAN.replace("NA,no", "NA,é").replace("yes", "e\u0301"), r"both 'e\\u0301' and '\\xe9'", None),
        (CLEAN.partition("\n")[0], "a header, but no row", None),
        (CLEAN.replace("NA,no", "N\0A,no"), r"column 'note' has a NUL character in the cell 'N\\x00A'", None),
        (f"1,2,3,4,5\n{CLEAN}1,2,3,4,5\n", "reads the same as the line '1,2,3,4,5' above the header", None),
    ],
    ids=[
        "stray word",
        "latin-1",
        "utf-16",
        "ambiguous comma",
        "totals",
        "spellings",
        "accents",
        "no rows",
        "NUL",
        "twin",
    ],
)
def test_the_message_names_the_cause_and_the_flag_mends_it(spark, tmp_path, content, message, remedy):
    with pytest.raises(ResampleError, match=message):
        read(spark, tmp_path, content)
    assert remedy is None or read(spark, tmp_path, content, **remedy) == ROWS


def test_numbers_with_units_are_not_left_out_silently(spark, tmp_path, caplog):
    units = {"price": "$1,250.5", "share": "12%", "weight": "3.5 kg", "loss": "(20.25)", "fee": "EUR 4", "net": "-4 €"}
    others = {"day": "2024-01-15", "street": "12 Main Street", "seat": "A1", "x": 1.5, "label": "no"}
    pd.DataFrame([units | others]).to_csv(tmp_path / "in.csv", index=False)
    read_input(spark, Settings(input=str(tmp_path / "in.csv")), [ColumnRequest("label")])
    assert [record.args for record in caplog.records if "has units" in record.message] == list(units.items())


def test_other_columns_are_written_back_as_typed(command, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN + "5.5,00001,12345678901234567894,1e5,yes\n", encoding="utf-8")
    command("smote", tmp_path / "in.csv", tmp_path / "out")
    out = pd.concat(pd.read_csv(part, dtype=str, keep_default_na=False) for part in (tmp_path / "out").glob("*.csv"))
    typed = {row[1:] for row in ROWS} | {("00001", "12345678901234567894", "1e5", "yes")}
    assert len(out) == 6 and set(out.iloc[:, 1:].itertuples(index=False, name=None)) == typed


def test_forty_text_columns(command, tmp_path):
    rows = pd.DataFrame(
        {"x": range(12), "label": [0] * 9 + [1] * 3, **{f"note {n}": list("abcdefghijkl") for n in range(40)}}
    )
    rows.to_csv(tmp_path / "in.csv", index=False)
    command("sbc", tmp_path / "in.csv", tmp_path / "out.parquet")
    assert len(pd.read_parquet(tmp_path / "out.parquet").merge(rows)) == 6


def times(spark, tmp_path, *cells):
    (path := tmp_path / "in.csv").write_text("when,label\n" + "".join(f"{cell},a\n" for cell in cells))
    data = read_input(spark, Settings(input=str(path)), [ColumnRequest("label", "when")]).data
    return data.dtypes[0][1], [row[0] for row in data.selectExpr("string(when)").collect()]


def test_dates_and_timestamps_can_be_features(spark, tmp_path):
    assert times(spark, tmp_path, "2024-12-31", "2024/1/2", "NA") == ("date", ["2024-12-31", "2024-01-02", None])
    clocks = ["2021-03-14 02:30:00", "2021-03-15 00:00:00"]  # the session's own clocks skipped the first
    assert times(spark, tmp_path, "2021.03.14 2:30", "2021-03-15") == ("timestamp_ntz", clocks)
    instants = "2024-01-01T12:00:00.000001Z", "2024-01-01 13:00:00+01:00"
    assert times(spark, tmp_path, *instants) == ("timestamp", ["2024-01-01 07:00:00.000001", "2024-01-01 07:00:00"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("2024-02-30", "'2024-02-30' is none"),
        ("2024-01-01 10:00Z", "only some have a time zone"),
        ("01/02/2024", "year first"),
    ],
)
def test_times_that_are_unclear_are_refused(spark, tmp_path, other, message):
    with pytest.raises(ResampleError, match=message):
        times(spark, tmp_path, "2024-01-01", other)


def claims(path, sizes):
    path.write_text("id,age,size\n" + "".join(f"{at},{20 + at % 7},{size:.2f}\n" for at, size in enumerate(sizes)))
    return path


@pytest.mark.parametrize("sign", [1, -1])
def test_a_row_of_totals_is_not_taken_for_a_rare_value(command, refused, tmp_path, sign):
    sizes = [sign * 1000 / at for at in range(1, 41)]
    words = "smogn", claims(tmp_path / "in.csv", [*sizes, sum(sizes)]), tmp_path / "out", "--label-col", "SIZE"
    assert f"'size' is {sum(sizes):.2f} in one row" in refused(*words) and not (tmp_path / "out").exists()
    command(*words, "--where", "id < 40", "--output-format", "parquet")
    written = pd.read_parquet(tmp_path / "out")["size"]
    assert len(written) > 40 and written.abs().max() == 1000


def test_two_equal_claims_among_zeros_are_no_totals(spark, tmp_path):
    settings = Settings(input=str(claims(tmp_path / "in.csv", [0] * 30 + [500, 500])))
    assert read_input(spark, settings, [ColumnRequest("size", label_kind="number")]).data.count() == 32
