import json
import re
from pathlib import Path

import numpy as np
import pytest

from consumers.files.readers.settings import ReadSettings
from stream_nb import NaiveBayes
from tests.support.samples import features_and_labels, orders, write_csv, write_json_lines

RECORDS = orders(150)
FEATURES, LABELS = features_and_labels(RECORDS)


@pytest.fixture
def evaluate(cli, monkeypatch):
    monkeypatch.setattr(
        "consumers.cli.reading.ReadSettings", lambda **given: ReadSettings(chunk_rows=32, **given)
    )
    write_csv("a.csv", RECORDS)
    write_json_lines("a.jsonl", RECORDS)
    return lambda arguments: json.loads(cli("evaluate --json", arguments).stdout)


@pytest.mark.parametrize(("name", "delay"), [("a.csv", 0), ("a.jsonl", 5), ("a.csv", 48)])
def test_test_then_train_equals_a_loop_whose_labels_come_late(evaluate, name, delay):
    model, right, loss = NaiveBayes(), 0, 0.0
    for index, (features, label) in enumerate(zip(FEATURES, LABELS, strict=True)):
        chances = model.predict_proba_one(features)
        right += max(chances, key=chances.get, default=None) == label
        loss -= np.log(max(chances.get(label, 0), np.finfo(float).eps))
        if index >= delay:
            model.learn_one(FEATURES[index - delay], LABELS[index - delay])

    summary = evaluate(f"{name} --label-delay {delay}")
    assert (summary["records"], summary["unanswered"]) == (150, delay + 1)
    assert summary["accuracy"] == right / 150
    assert summary["log_loss"] == pytest.approx(loss / 150)


def test_a_hold_out_is_scored_and_never_learned(evaluate):
    held_out = orders(80, seed=1)
    write_csv("b.csv", held_out)
    expected = NaiveBayes().fit(FEATURES, LABELS).score(*features_and_labels(held_out))
    assert evaluate("a.jsonl --test b.csv")["accuracy"] == expected


@pytest.mark.parametrize("options", ["--split 0.3", "--shuffle", "--shuffle --split 0.3"])
def test_the_seed_alone_decides_a_split_and_a_shuffle(evaluate, options):
    first = evaluate(f"a.csv {options}")
    assert first["records"] == (pytest.approx(45, abs=15) if "split" in options else 150)
    assert evaluate(f"a.jsonl {options}")["log_loss"] == pytest.approx(first["log_loss"])
    assert evaluate(f"a.csv {options} --seed 1")["log_loss"] != pytest.approx(first["log_loss"])


def test_shuffling_undoes_a_sort_by_class(evaluate):
    write_csv("sorted.csv", sorted(RECORDS, key=lambda record: record["label"]))
    plain, shuffled = evaluate("sorted.csv"), evaluate("sorted.csv --shuffle")
    assert plain["last_label_baseline"] > 0.98
    assert shuffled["last_label_baseline"] < 0.7
    assert [scores["support"] for scores in shuffled["classes"].values()] == [
        LABELS.count("fine"),
        LABELS.count("fraud"),
    ]


def test_test_labels_in_another_spelling_are_not_scored_as_wrong(cli):
    write_csv("a.csv", RECORDS)
    write_csv("b.csv", [record | {"label": record["label"] + "."} for record in RECORDS])
    assert "b.csv, line 2: label" in cli("evaluate a.csv --test b.csv", code=1).stderr
    listed = cli("evaluate a.csv --test b.csv --classes fine,fraud", code=1)
    assert "not one of --classes" in listed.stderr


def test_the_report_stands_alone_shows_drift_and_keeps_text_as_text(cli):
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    names = np.where((x > 0) == (np.arange(6000) < 4000), "<script>$a$", "b&c")
    write_csv("a.csv", [{"<img>": v, "label": name} for v, name in zip(x, names, strict=True)])

    printed = cli("evaluate a.csv --report r.html").stdout
    page = Path("r.html").read_text(encoding="utf-8")

    assert page.count("<svg") == 3
    assert not re.search(r"<script|<img|<link|src=|href=\"(?!#)|url\((?!#)", page)
    assert "&lt;script&gt;$a$" in page
    assert f"<dd>{re.search(r'accuracy +(.+)', printed)[1]}</dd>" in page
    first_alert = re.search(r"Drift alerts</h2>.*?<td>([\d,]+)", page, re.DOTALL)[1]
    assert 4000 < int(first_alert.replace(",", "")) < 5000


@pytest.mark.parametrize("rows", ["1,a\n", "1,a\n2,a\n", "".join(f"{n},{n}\n" for n in range(45))])
def test_a_report_can_be_drawn_of_one_class_or_of_many(cli, rows):
    Path("a.csv").write_text(f"x,label\n{rows}")
    cli("evaluate a.csv --report r.html")
    assert Path("r.html").read_text(encoding="utf-8").count("<svg") == 3


@pytest.mark.parametrize("how", ["", "--label-delay 2", "--test a.csv"])
@pytest.mark.parametrize(("declared", "classes"), [("--classes NA,EU", ["EU", "NA"]), ("", ["EU"])])
def test_na_is_scored_as_a_class_only_where_it_is_declared(cli, how, declared, classes):
    Path("a.csv").write_text("x,label\n" + "1,NA\n9,EU\n" * 10)
    summary = json.loads(cli("evaluate a.csv --json", how, declared).stdout)
    assert (list(summary["classes"]), summary["records"]) == (classes, 10 * len(classes))
