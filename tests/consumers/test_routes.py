"""The same records give the same model, and the same refusals, by every route."""

import csv
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from consumers.files.file_run import FileRun
from consumers.files.readers.reader import json_messages
from consumers.files.readers.settings import ReadSettings
from consumers.kafka import CLIENTS, Properties, connect
from consumers.model_choice import ModelChoice
from consumers.step import Step, StepSettings
from consumers.worker import Worker, WorkerSettings
from stream_nb import NaiveBayes
from stream_nb.errors import InputError, OptionError
from stream_nb.records.table import as_table, from_records
from tests.support.round_trip import committed, put
from tests.support.statistics import assert_same_statistics, statistics

GAPS = [None, "", "NA", "?", "Null", "n/A", "NAN", r"\N"]
# Each field is named for its column in an array. Beside each value is what it means, or REFUSED.
REFUSED = object()
MEANINGS = {
    "0": [(1, 1), (2.5, 2.5), ("3e1", 30), (True, 1), ("FALSE", 0), *((gap, None) for gap in GAPS)]
    + [(bad, REFUSED) for bad in ("1_000", "inf", "many", 1e200)],
    "1": [
        *[(3, "3"), (3.0, "3"), ("3.0", "3"), ("TRUE", "true"), (True, "true"), (" nz", "nz")],
        *[("NA", "NA"), ("e\u0301", "\u00e9"), ("007", "007"), (None, None), (" ", None)],
    ],
    "2": [("Hi there", "hi there"), (7.0, "7"), ("na na", "na na"), *((gap, None) for gap in GAPS)],
    "3": [(True, True), ("no", False), (1, True), ("NA", None), (None, None), ("maybe", REFUSED)],
    "label": [("a", "a"), (1, 1), (1.0, 1), ("TRUE", 1), ("null", None), ("?", None), (None, None)],
}
KINDS = {"numeric": "0", "category": "1", "text": "2", "binary": "3"}
FIRST = {"0": 0.5, "1": "x", "2": "hello", "3": False, "label": "a"}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.sampled_from(own) for name, own in MEANINGS.items()}),
    min_size=1,
    max_size=12,
)
EVERY_VALUE = [
    {name: (value, value) for name, value in FIRST.items()} | {name: pair}
    for name, pairs in MEANINGS.items()
    for pair in pairs
]


def features(record):
    return {name: value for name, value in record.items() if name != "label"}


def as_text(records):
    return [{k: None if v is None else str(v) for k, v in own.items()} for own in records]


def through_step(as_batch):
    def route(records, _):
        model, labels = NaiveBayes(**KINDS), [record["label"] for record in records]
        table = as_table(as_batch(list(map(features, records))))
        return model, set(Step(model, StepSettings()).run(table, labels=labels).refused)

    return route


def by_row(records, _):
    model, refused = NaiveBayes(**KINDS), set()
    for row, record in enumerate(records):
        try:
            model.predict_one(features(record))
            model.learn_one(features(record), record["label"])
        except InputError as error:
            refused |= set() if "label is missing" in str(error) else {row}
    return model, refused


def write_csv(records, path):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, FIRST)
        writer.writeheader()
        writer.writerows(records)


def write_json_lines(records, path):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def write_parquet(records, path):
    pl.DataFrame(as_text(records), schema=dict.fromkeys(FIRST, pl.String)).write_parquet(path)


def through_file(write, name, first_place):
    def route(records, folder):
        write(records, folder / name)
        run, refused = FileRun(NaiveBayes(**KINDS), StepSettings(), ReadSettings(), True), set()
        run.refuse = refused.update
        with run.open(str(folder / name), labelled=True) as chunks:
            for chunk in chunks:
                run.process(chunk, learn=True, answer=False)
        return run.model, {place - first_place for place in refused}

    return route


ROUTES = {
    "dicts": through_step(list),
    "array": through_step(lambda X: np.array([[x[name] for name in "0123"] for x in X], object)),
    "pandas": through_step(pd.DataFrame),
    "polars": through_step(lambda X: pl.DataFrame(as_text(X))),
    "rows": by_row,
    "csv": through_file(write_csv, "a.csv", 2),
    "jsonl": through_file(write_json_lines, "a.jsonl", 1),
    "parquet": through_file(write_parquet, "a.parquet", 1),
}


def check(route, rows, folder):
    records = [FIRST, *({name: pair[0] for name, pair in row.items()} for row in rows)]
    meant = [FIRST, *({name: pair[1] for name, pair in row.items()} for row in rows)]
    bad = {row for row, record in enumerate(meant) if REFUSED in record.values()}
    learned = [own for row, own in enumerate(meant) if row not in bad and own["label"] is not None]
    expected = NaiveBayes(**KINDS).fit(list(map(features, learned)), [r["label"] for r in learned])
    model, refused = route(records, folder)
    assert refused == bad
    assert_same_statistics(model, expected)


@pytest.mark.parametrize("route", ROUTES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=ROWS)
@example(rows=EVERY_VALUE)
def test_values_mean_the_same_by_every_route(route, rows, tmp_path):
    check(ROUTES[route], rows, tmp_path)


@pytest.mark.kafka
def test_values_mean_the_same_on_a_topic(cluster, tmp_path):
    def route(records, _):
        client, name = connect(Properties(cluster.address), CLIENTS[0]), uuid.uuid4().hex
        put(client, name, records)
        own = WorkerSettings(group=name, input=name, exit_at_end=True)
        (worker := Worker(client, own, ModelChoice(KINDS))).run()
        letters = committed(client, own.dead_letters)
        return worker.model, {int(dict(each.headers())["stream-nb.offset"]) for each in letters}

    check(route, EVERY_VALUE, tmp_path)


@pytest.mark.parametrize("write", [write_csv, write_json_lines, write_parquet])
def test_a_declared_na_is_a_value_in_a_file_and_when_it_is_sent(write, tmp_path):
    write(
        [FIRST, FIRST | {"1": "NA", "label": "NA"}, FIRST | {"label": "?"}], path := tmp_path / "a"
    )
    declared = StepSettings(classes=("a", "NA"))
    run = FileRun(NaiveBayes(**KINDS), declared, ReadSettings(), False)
    with run.open(str(path), labelled=True) as chunks:
        for chunk in chunks:
            run.process(chunk, learn=True, answer=False)
    assert run.model.records == 2
    assert statistics(run.model)["category", "NA", "1=NA", "layer 0"] == 1

    sent = NaiveBayes(**KINDS)
    messages = [json.loads(each) for chunk in json_messages(str(path)) for each in chunk]
    Step(sent, declared).run(from_records(messages))
    assert_same_statistics(sent, run.model)


@pytest.mark.parametrize("classes", [("311", "311.0", "311.00"), ("1", "true")])
def test_classes_that_would_be_one_are_refused(classes):
    with pytest.raises(OptionError, match="are one label"):
        StepSettings(classes=classes)


def test_a_null_names_its_field_however_the_message_is_decoded(tmp_path):
    model = NaiveBayes().fit([{"x": 1}, {"x": 9}], ["a", "b"])
    write_json_lines([{"x": 1, "y": 1}, {"x": None, "y": 1}, {"y": 1}], tmp_path / "a.jsonl")
    run = FileRun(model, StepSettings(), ReadSettings(), True)
    for _ in "first in general", "and then by its shape":
        with run.open(str(tmp_path / "a.jsonl"), labelled=False) as chunks:
            assert [*run.process(next(chunks), learn=False, answer=True).refused] == [2]


def test_bad_rows_decide_no_kind_however_many_there_are():
    records = [{"x": "a" if row % 2 else 1, "y": 1e200, "label": "a"} for row in range(300)]
    model = NaiveBayes()
    outcome = Step(model, StepSettings()).run(from_records([*records, {"x": True, "label": "b"}]))
    assert (list(outcome.refused), model.kinds) == (list(range(300)), {"x": "binary"})
