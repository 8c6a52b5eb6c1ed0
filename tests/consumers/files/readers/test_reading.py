import csv
import gc
import gzip
import io
import json
import weakref

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumers.files.readers.chunks import FrameChunk
from consumers.files.readers.reader import json_messages, read_chunks
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import open_source
from stream_nb.errors import InputError

CLEAN = 'amount,note,paid,label\n1.5,"big, red",true,a\n,small,false,b\n1200,,true,a\n'
RECORDS = [
    {"amount": 1.5, "note": "big, red", "paid": True, "label": "a"},
    {"note": "small", "paid": False, "label": "b"},
    {"amount": 1200, "paid": True, "label": "a"},
]
RESAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "blank rows": CLEAN.replace("b\n", "b\n\n  \n,,,\n") + "\n",
    "title": "Orders in May\n\n" + CLEAN,
    "padded title": "Orders,,,\nExported,today,,\n,,,\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "header case": CLEAN.replace("amount,note,paid,label", "AMOUNT ,Note, Paid,Label"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "markers": CLEAN.replace("\n,", "\n?,"),
    "spaces": 'amount, note, paid, label\n1.5 , "big, red" , TRUE, a\n , small, False, b\n'
    "1200, , true, a \n",
    "tabs": "amount\tnote\tpaid\tlabel\n1.5\tbig, red\ttrue\ta\n\tsmall\tfalse\tb\n1200\t\ttrue\ta",
    "decimal commas": "amount;note;paid;label\n1,5;big, red;true;a\n;small;false;b\n1.200;;true;a",
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "header with a last separator": CLEAN.replace("label", "label,"),
    "money": CLEAN.replace("1200", '"$1,200.00"').replace("1.5", "150%"),
    "CR after the header": CLEAN.replace("a\n", "a\r").replace("b\n", "b\r\n"),
    "row index": ",amount,note,paid,label\n"
    + "".join(f"{i},{line}\n" for i, line in enumerate(CLEAN.splitlines()[1:])),
}


@pytest.fixture
def read(tmp_path):
    """The records, their places and the refusals of a file with this content."""

    def read(content, name="data.csv", expected=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_source(str(path)) as source:
            chunks = list(read_chunks(source, ReadSettings(**options), expected or Expected()))
        return (
            [json.loads(message) for chunk in chunks for message in chunk.messages()],
            [place for chunk in chunks for place in chunk.places.tolist()],
            {line: why for chunk in chunks for line, why in chunk.refused.items()},
        )

    return read


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_clean_records(read, form):
    records, _, refused = read(RESAVED[form], expected=Expected(fields=["amount", "note", "paid"]))
    assert (records, refused) == (RECORDS, {})


def test_only_a_model_can_tell_whether_na_among_words_is_a_gap(read):
    records, _, _ = read("amount,note,paid,label\n1,a,true,a\nNA,NA,NA,NA\n")
    assert records[1] == {"note": "NA", "label": "NA"}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_every_format_gives_the_same_records_whatever_its_name(read, compress):
    parquet = io.BytesIO()
    pl.DataFrame(RECORDS).write_parquet(parquet)
    json_lines = "\n".join(map(json.dumps, RECORDS))
    for content in (CLEAN.encode(), json_lines.encode(), parquet.getvalue()):
        assert read(compress(content), "data [1]")[0] == RECORDS


def test_json_lines_pass_through_unchanged(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(b'\xef\xbb\xbf{"a":  1.0}\r\n\n{broken\xff\n')
    assert list(json_messages(str(tmp_path / "in.jsonl"))) == [[b'{"a":  1.0}', b"{broken\xff"]]


def test_messages_stop_at_a_bad_row_and_name_it(tmp_path):
    (tmp_path / "in.csv").write_text("x,label\n1,a\n2\n3,b\n")
    messages = json_messages(str(tmp_path / "in.csv"))
    assert len(next(messages)) == 1
    with pytest.raises(InputError, match="line 3: the header has 2 cells"):
        next(messages)


def test_bad_rows_are_refused_by_line_and_the_rest_are_kept(read):
    text = 'note,label\n"two\nlines",a\nshort\n5" disk,b\nx,y,z\nnote,label\n"open,a\nlast,b\n'
    records, places, refused = read(text)
    assert [record["note"] for record in records] == ["two\nlines", '5" disk', "last"]
    assert places == [2, 5, 9]
    assert sorted(refused) == [4, 6, 7, 8]


def test_a_first_decimal_after_many_integers_is_read(read):
    for separator, late in ((",", "2.5"), (";", "2,5")):
        text = f"x{separator}label\n" + f"1{separator}a\n" * 100_000 + f"{late}{separator}b\n"
        assert read(text, chunk_bytes=2**16)[0][-1] == {"x": 2.5, "label": "b"}


def test_codes_ids_and_labels_keep_their_spelling(read):
    text = "zip,card,id,ticket,label\n007,12345678901234567,1.50,113,01\n120,2,2,A/5,1\n"
    first = read(text, expected=Expected(verbatim=["id"]))[0][0]
    assert list(first.values()) == ["007", "12345678901234567", "1.50", "113", "01"]


def test_a_known_kind_decides_the_type(read):
    expected = Expected(kind_of={"zip": "numeric", "room": "category"}.get)
    assert read("zip,room,label\n007,12,3\n", expected=expected)[0] == [
        {"zip": 7, "room": "12", "label": 3}
    ]


def test_a_stray_word_does_not_turn_numbers_into_text(read):
    records, _, refused = read("x,label\nkg,a\n" + "1,a\n" * 50 + "oops,b\n")
    assert 'holds numbers but got "kg"' in refused[2]
    assert 'holds numbers but got "oops"' in refused[53]
    assert {record["x"] for record in records} == {1}


def test_an_ambiguous_comma_asks_for_the_decimal_mark(read):
    text = "x;label\n7;a\n1,234;b\n"
    with pytest.raises(InputError, match=r'line 3: the comma in "1,234".*--decimal'):
        read(text)
    assert [read(text, decimal=mark)[0][1]["x"] for mark in ",."] == [1.234, 1234]


def test_a_point_between_semicolons_is_as_ambiguous(read):
    with pytest.raises(InputError, match=r'line 3: the point in "1.234".*--decimal'):
        read("x;label\n7;a\n1.234;b\n")
    assert read("x,label\n7,a\n1.234,b\n")[0][1]["x"] == 1.234


def test_a_quoted_decimal_comma_does_not_join_cells(read):
    records = read('x,y,label\n"1,5",2,a\n3,4,b\n')[0]
    assert [(record["x"], record["y"]) for record in records] == [(1.5, 2), (3, 4)]


def test_an_unknown_marker_among_measurements_is_named(read):
    text = "x,label\n" + "".join(f"{n}.5,a\n-,b\n" for n in range(30))
    assert "--missing" in read(text)[2][3]
    assert read(text, missing=("-",))[0][:2] == [{"x": 0.5, "label": "a"}, {"label": "b"}]


def test_an_id_may_turn_from_numbers_to_words(read):
    records, _, refused = read("user_id,label\n" + "1,a\n" * 2000 + "u7,b\n")
    assert (records[0]["user_id"], records[-1]["user_id"], refused) == (1, "u7", {})


@pytest.mark.parametrize("rows", ["id,x,label\n1,2,0\n2,3,1\n", "name,x,label\na,2,0\nb,3,1\n"])
def test_a_row_of_totals_is_refused(read, rows):
    header, _, body = rows.partition("\n")
    assert "totals" in read(f"{header}\n{body * 20}Total,100,20\n")[2][42]


def test_stray_quotes_in_tab_separated_text_swallow_no_rows(read):
    text = 'label\ttext\na\t"so she said\nb\thello\na\tand left"\n'
    with pytest.raises(InputError, match=r"lines 2 to 4 .*--no-quotes"):
        read(text)
    assert [len(read(text, quotes=quotes)[0]) for quotes in (False, True)] == [3, 1]


def test_a_byte_order_mark_is_dropped_under_a_named_encoding(read):
    assert read("\ufeff" + CLEAN, encoding="utf-8")[0] == RECORDS


def test_a_label_has_one_spelling(read):
    assert [r["label"] for r in read("x,label\n1,1.0\n1,2\n")[0]] == [1, 2]
    assert {r["label"] for r in read("x,label\n1,caf\u00e9\n1,cafe\u0301\n")[0]} == {"caf\u00e9"}


def test_missing_markers_can_be_replaced(read):
    records = read("x,land,label\n-999,NA,a\n2,?,b\n", missing=("-999",))[0]
    assert records == [{"land": "NA", "label": "a"}, {"x": 2, "land": "?", "label": "b"}]


def test_another_encoding_is_named_and_not_guessed(read):
    content = "note,label\nplain,a\ncafé,b\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 3: .*--encoding"):
        read(content)
    assert read(content, encoding="cp1252")[0][1]["note"] == "café"


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "a.csv", "the file is empty"),
        (b"x,x,label\n1,2,a\n", "a.csv", 'two columns are named "x"'),
        (gzip.compress(CLEAN.encode())[:-12], "a.csv.gz", "cut short"),
        (b"PAR1 and no more", "a.parquet", "not readable as Parquet"),
        (b'[{"x": 1}]', "a.json", "one JSON array"),
        (b"PK\x03\x04", "a.xlsx", "save the table as CSV"),
        (CLEAN.encode("utf-16"), "a.csv", "--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_a_message_with_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_quote_left_open_cannot_swallow_a_large_file(read):
    with pytest.raises(InputError, match=r"line 2: .*quote left open"):
        read('note,label\n"open,a\n' + ("x" * 1000 + ",a\n") * 20_000)


def test_chunk_size_changes_nothing(read, monkeypatch):
    monkeypatch.setattr("consumers.files.readers.delimited._HEADER_SEARCH_BYTES", 100)
    rows = ['1,,"a\nb",x\n'] * 1100 + ['oops,4, "c,d",y\n', "\n", "short\n", '2,5.5,e",x\n']
    text = "x,late,note,label\n" + "".join(rows)
    assert read(text, chunk_bytes=40) == read(text, chunk_bytes=3000) == read(text)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text('ab",;\n é').map("<{}>".format), min_size=1), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, notes, separator):
    path = tmp_path_factory.mktemp("written") / "data.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [["note", "label"], *([note, "a"] for note in notes)]
        csv.writer(file, delimiter=separator).writerows(rows)
    messages = [message for chunk in json_messages(str(path)) for message in chunk]
    assert [json.loads(message)["note"] for message in messages] == notes


def test_parquet_is_read_whole_and_in_order_across_slices(read):
    file = io.BytesIO()
    pl.DataFrame({"x": range(3000)}).write_parquet(file, row_group_size=700)
    records, places, _ = read(file.getvalue(), "a.parquet", chunk_rows=64)
    assert [record["x"] + 1 for record in records] == places == list(range(1, 3001))


def test_a_parquet_chunk_is_freed_without_the_collector():
    chunk = FrameChunk(pl.DataFrame({"x": [1.0], "label": ["a"]}), np.array([1]))
    frame = weakref.ref(chunk.frame)
    gc.disable()
    try:
        assert chunk.table(["label"]).raw("label") == ["a"]
        del chunk
        assert frame() is None
    finally:
        gc.enable()
