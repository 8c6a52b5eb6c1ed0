import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from consumers.files.file_run import FileRun
from consumers.files.readers.settings import ReadSettings
from stream_nb import NaiveBayes, load
from tests.support.samples import features_and_labels, orders, write_csv, write_json_lines
from tests.support.statistics import assert_same_statistics
from tests.support.streams import echoes

RECORDS = orders(600)
FEATURES, LABELS = features_and_labels(RECORDS)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(
        "consumers.cli.reading.ReadSettings", lambda **given: ReadSettings(chunk_rows=50, **given)
    )


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.csv.gz", "-"])
def test_every_format_teaches_what_the_records_do(cli, name):
    write_csv("a.csv", RECORDS)
    write_json_lines("a.jsonl", RECORDS)
    pl.DataFrame(RECORDS).write_parquet("a.parquet")
    Path("a.csv.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes()))

    cli("learn", name, "--save m.nb", stdin=Path("a.csv").read_bytes())

    expected, learned = NaiveBayes().fit(FEATURES, LABELS), load("m.nb")
    assert learned.kinds == expected.kinds
    assert_same_statistics(learned, expected)
    assert learned.predict_proba(FEATURES) == pytest.approx(expected.predict_proba(FEATURES))


@pytest.mark.parametrize("chunks_done", [1, 5, 6, 9])
def test_resuming_counts_no_row_twice(cli, small_chunks, monkeypatch, chunks_done):
    write_csv("a.csv", RECORDS[:300])
    write_csv("b.csv", RECORDS[300:])
    command = "learn a.csv b.csv --save m.nb --checkpoint-every 0 --resume"
    process, allowance = FileRun.process, iter(range(chunks_done))

    def interrupted(*arguments, **options):
        if next(allowance, None) is None:
            raise KeyboardInterrupt
        return process(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(FileRun, "process", interrupted)
        cli(command, code=1)
    assert not Path("m.nb").exists()
    assert load("m.nb.checkpoint").records == 50 * chunks_done

    for _ in range(2):  # The second time, there is nothing left to do.
        cli(command)
        assert_same_statistics(load("m.nb"), NaiveBayes().fit(FEATURES, LABELS))
    assert sorted(os.listdir()) == ["a.csv", "b.csv", "m.nb"]


def test_a_killed_process_resumes(cli):
    Path("a.csv").write_text("x,label\n" + "1,a\n2,b\n4,b\n" * 700_000)
    command = "learn a.csv --save m.nb --checkpoint-every 0"
    with subprocess.Popen([sys.executable, "-m", "consumers", *command.split()]) as process:
        while process.poll() is None and not Path("m.nb.checkpoint").exists():
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    cli("learn a.csv --save m.nb --resume")
    assert load("m.nb").class_count_.tolist() == [700_000, 1_400_000]


def test_resuming_refuses_other_files_and_other_options(cli):
    write_csv("a.csv", RECORDS[:20])
    cli("learn a.csv --save m.nb")
    assert "contradict" in cli("learn a.csv --save m.nb --resume --ignore note", code=2).stderr
    assert "is a stream" in cli("learn - --save m.nb --resume", code=2).stderr
    write_csv("a.csv", RECORDS[:21])
    assert "not learned from these" in cli("learn a.csv --save m.nb --resume", code=1).stderr
    assert load("m.nb").records == 20


def test_a_bad_row_stops_the_run_or_is_listed(cli, caplog):
    Path("a.csv").write_text("x,label\n1,a\n2,b\n1e300,a\n3\n4,\n")
    Path("m.nb").write_text("the earlier model")
    assert "a.csv, line 4: " in cli("learn a.csv --save m.nb", code=1).stderr
    assert sorted(os.listdir()) == ["a.csv", "m.nb"]
    assert Path("m.nb").read_text() == "the earlier model"

    cli("learn a.csv --save m.nb --skip-bad-rows")
    assert load("m.nb").records == 2
    for notice in ("line 4: ", "line 5: ", "bad rows skipped: 2", 'rows with no "label": 1'):
        assert notice in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,a\n", 'no column "label"; with --label, choose one of "x", "y"'),
        ("x,label\n", "no usable record"),
        ("id,label\n1,a\n2,b\n", "no field to learn from"),
        ("x,label\n1,ham\n2,spam\n3,Ham.\n", 'line 4: label "Ham." is nearly the earlier "ham"'),
    ],
)
def test_a_file_that_would_teach_the_wrong_thing_is_refused(cli, content, message):
    Path("a.csv").write_text(content)
    assert message in cli("learn a.csv --save m.nb", code=1).stderr


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("x,label\n1,a\n", 'lacks "leak"'),
        ('{"x": "3.5", "label": "a"}\n', "its numbers are in quotes"),
        ("x,,label\n1,2,a\n", "column 2 has no name"),
        ("x,label\n1,a\n2,a\nabout 3,b\n", 'column "x" is read as text'),
        ("NR,label\n" + "".join(f"{n},a\n" for n in range(30)), "only counts the rows"),
    ],
    ids=lambda value: value[:24],
)
def test_a_doubtful_reading_is_pointed_out(cli, caplog, content, notice):
    cli("learn - --save m.nb --ignore leak", stdin=content)
    assert notice in caplog.text


def test_a_chunk_with_no_good_row_is_passed_over(cli, small_chunks):
    Path("a.csv").write_text("x,label\n1e999,a\n" + "short\n" * 20 + "1,a\n" * 60)
    cli("learn a.csv --save m.nb --skip-bad-rows")
    assert load("m.nb").records == 60
    Path("a.csv").write_text("x,label\n" + "1,a,b\n" * 120 + "1,a\n")
    cli("learn a.csv --save m.nb --skip-bad-rows --header-line 1")
    assert load("m.nb").records == 1


def test_listed_classes_may_differ_only_in_case(cli):
    Path("a.csv").write_text("x,label\n1,us\n2,US\n")
    cli("learn a.csv --save m.nb --classes us,US")
    assert load("m.nb").classes_.tolist() == ["US", "us"]


def test_halves_merged_or_added_equal_the_whole(cli):
    write_csv("a.csv", RECORDS[:250])
    write_json_lines("b.jsonl", RECORDS[250:])
    cli("learn a.csv --save a.nb")
    cli("learn b.jsonl --save b.nb")
    cli("merge a.nb b.nb --save merged.nb")
    cli("learn b.jsonl --from-model a.nb --save added.nb")
    for name in ("merged.nb", "added.nb"):
        assert_same_statistics(load(name), NaiveBayes().fit(FEATURES, LABELS))
    assert "twice" in cli("merge a.nb ./a.nb --save c.nb", code=2).stderr


def test_a_model_that_is_added_to_keeps_its_memory_unless_given_another(cli):
    write_csv("a.csv", RECORDS[:20])
    cli("learn a.csv --max-memory 1MiB --save a.nb")
    cli("learn a.csv --from-model a.nb --save same.nb")
    cli("learn a.csv --from-model a.nb --max-memory 1GiB --save more.nb")
    assert [load(name).options.max_memory for name in ("same.nb", "more.nb")] == [2**20, 2**30]


@pytest.mark.parametrize(
    ("size", "strays", "within"), [(4000, 0, 0.05), (4000, 1, 0.05), (190, 0, 0.1)]
)
def test_one_file_for_each_class_is_calibrated_as_if_they_were_shuffled(cli, size, strays, within):
    (X, y), (test_X, test_y) = echoes(size, 0), echoes(4000, 1)
    files = np.where(np.arange(size) == y.argmax(), 1 - strays, y)
    for file in (0, 1):
        pl.DataFrame(X).with_columns(label=y).filter(files == file).write_csv(f"{file}.csv")
    cli("learn 0.csv 1.csv --save m.nb")
    model, frame = load("m.nb"), pl.DataFrame(test_X)
    assert_same_statistics(model, NaiveBayes().fit(pl.DataFrame(X), y))
    assert abs(model.predict_proba(frame).max(1).mean() - model.score(frame, test_y)) < within


def test_an_input_is_never_overwritten(cli):
    write_csv("a.csv", RECORDS[:20])
    assert "is an input" in cli("learn a.csv --save ./a.csv", code=2).stderr


def test_a_model_never_replaces_a_file_of_data(cli):
    for name in ("a.csv", "b.csv"):
        write_csv(name, RECORDS[:20])
    assert "looks like data" in cli("learn a.csv --save b.csv", code=2).stderr


def test_a_name_from_the_environment_may_hold_a_space(cli, monkeypatch):
    monkeypatch.setenv("STREAM_NB_IGNORE", "first name,age")
    write_csv("a.csv", [{"first name": "Ann", "age": 3, "x": 1, "label": "a"}])
    cli("learn a.csv --save m.nb")
    assert load("m.nb").kinds == {"x": "numeric"}
