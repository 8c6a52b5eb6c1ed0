"""A Parquet file that cannot be read ends in one line, which names the file or the column."""

import io
import random
import subprocess
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from consumers.files.readers.reader import json_messages, read_chunks
from consumers.files.readers.settings import Expected, ReadSettings
from consumers.files.readers.source import open_source
from consumers.kafka.builtin_broker import BuiltinBroker
from stream_nb import NaiveBayes
from stream_nb.errors import InputError

ROWS = 60
FRAME = pl.DataFrame({"x": [row / 2 for row in range(ROWS)], "label": ["a", "b"] * (ROWS // 2)})
FOR_EVER = 2**31 - 1  # The day that databases write for "infinity".


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file, compression="uncompressed", row_group_size=40)
    return file.getvalue()


def with_column(series):
    return parquet(FRAME.with_columns(odd=series.gather([0] * ROWS)))


def damaged():
    whole, lots = parquet(FRAME), random.Random(0)
    for size in (4, len(whole) // 2, len(whole) - 1):
        yield whole[:size]
    for start in range(4, len(whole), len(whole) // 4):
        yield whole[:start] + whole[start + 50 :]
    for at in lots.sample(range(len(whole)), 8):
        yield whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]
    # The first page claims fewer than no values, and polars aborts for want of memory.
    yield whole[:14] + bytes([whole[14] ^ 1]) + whole[15:]


def test_a_damaged_file_is_read_whole_or_refused_in_silence(tmp_path, capfd):
    path, refusals = tmp_path / "in.parquet", []
    for content in damaged():
        path.write_bytes(content)
        try:
            assert sum(map(len, json_messages(str(path)))) == ROWS
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) >= 8
    assert all(line.startswith(str(path)) and "panic" not in line for line in refusals)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "series",
    [
        pl.Series([FOR_EVER]).cast(pl.Date),
        pl.Series([3_000_000]).cast(pl.Date),
        pl.Series([2**62]).cast(pl.Datetime("ms")),
        pl.Series([2**62]).cast(pl.Duration("ms")),
        pl.Series([[{"day": FOR_EVER}]]).cast(pl.List(pl.Struct({"day": pl.Date}))),
        pl.Series([2**100], dtype=pl.Int128),
    ],
    ids=lambda series: str(series.dtype),
)
def test_a_column_that_cannot_be_read_is_named(tmp_path, capfd, series):
    (path := tmp_path / "in.parquet").write_bytes(with_column(series))
    with pytest.raises(InputError, match=r'in\.parquet: column "odd" '):
        list(json_messages(str(path)))
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "learn in.parquet --save new.nb",
        "predict model.nb in.parquet",
        "evaluate in.parquet",
        "send in.parquet --topic t -b {brokers}",
    ],
)
def test_every_command_ends_in_one_line(cli, tmp_path, capfd, command):
    broker = BuiltinBroker()
    command = command.format(brokers=broker.properties.brokers)
    NaiveBayes().fit(FRAME.drop("label"), FRAME["label"]).save(tmp_path / "model.nb")
    for content in (with_column(pl.Series([FOR_EVER]).cast(pl.Date)), [*damaged()][-1]):
        (tmp_path / "in.parquet").write_bytes(content)
        (line,) = cli(command, code=1).stderr.splitlines()
        assert line.startswith("Error: in.parquet: ")
    assert not capfd.readouterr().err


def test_unusual_types_and_names_are_learned(cli, tmp_path):
    columns = {
        "wide": pl.Series([1], dtype=pl.Int128),
        "unsigned": pl.Series([1], dtype=pl.UInt128),
        "half": pl.Series([1], dtype=pl.Float16),
        "price": pl.Series([Decimal("1.5")]),
        "day": pl.Series([date.max]),
        "grade": pl.Series(["a"], dtype=pl.Enum(["a"])),
        "bag": pl.Series([{"k": 1}], dtype=pl.Map(pl.String, pl.Int64)),
        " ": pl.Series([1]),
        "  ": pl.Series([1]),
    }
    frame = FRAME.hstack([own.gather([0] * ROWS).alias(name) for name, own in columns.items()])
    (tmp_path / "in.parquet").write_bytes(parquet(frame))
    cli("learn in.parquet --save model.nb")
    assert len(cli("predict model.nb in.parquet").stdout.splitlines()) == 1 + ROWS


def test_the_decoder_ends_with_a_reader_that_stops_early(tmp_path, monkeypatch):
    started, start = [], subprocess.Popen

    def remembered(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", remembered)
    pl.DataFrame({"x": range(200_000)}).write_parquet(tmp_path / "in.parquet")
    with open_source(str(tmp_path / "in.parquet")) as source:
        chunks = read_chunks(source, ReadSettings(), Expected())
        next(chunks)
        chunks.close()
    assert started[0].returncode is not None
