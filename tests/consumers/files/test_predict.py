import csv
import gzip
import io
import json
import os
from pathlib import Path

import pytest

from stream_nb import NaiveBayes
from tests.support.samples import features_and_labels, orders, write_csv, write_json_lines

NEW, _ = features_and_labels(orders(40, seed=1))


@pytest.fixture
def model(cli):
    model = NaiveBayes().fit(*features_and_labels(orders(300)))
    model.save("m.nb")
    write_csv("new.csv", NEW)
    return model


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv_has_the_models_answers_and_the_columns_asked_for(cli, model):
    options = "--id id --probabilities --reasons 2 --copy items"
    written = rows(cli("predict m.nb new.csv", options).stdout)
    names = ["id", "prediction", "confidence", "p_fine", "p_fraud", "reasons", "items"]
    assert list(written[0]) == names
    assert [(r["id"], int(r["items"])) for r in written] == [(r["id"], r["items"]) for r in NEW]
    assert [row["prediction"] for row in written] == model.predict(NEW).tolist()
    chances = [float(row["p_fraud"]) for row in written]
    assert chances == pytest.approx(model.predict_proba(NEW)[:, 1])


def test_a_row_and_its_json_get_the_same_message(cli, model):
    write_json_lines("new.jsonl", NEW)
    cli("predict m.nb new.csv --id id --copy items -o a.jsonl.gz")
    from_json = cli("predict m.nb new.jsonl --id id --copy items --output-format jsonl").stdout
    from_csv = gzip.decompress(Path("a.jsonl.gz").read_bytes())
    for ours, theirs in zip(from_csv.splitlines(), from_json.splitlines(), strict=True):
        ours, theirs = json.loads(ours), json.loads(theirs)
        for key in ("confidence", "probabilities"):
            assert ours.pop(key) == pytest.approx(theirs.pop(key))
        assert ours == theirs


def test_labels_and_ids_stay_text_in_a_spreadsheet(cli):
    NaiveBayes().fit([{"x": 1}, {"x": 9}], ["=1+1", "-1"]).save("m.nb")
    Path("new.csv").write_text("key,x\n@SUM(A1),1\n007,9\nNA,9\n")
    written = cli("predict m.nb new.csv --id key").stdout
    assert written == "key,prediction\n'@SUM(A1),'=1+1\n007,-1\nNA,-1\n"


@pytest.mark.parametrize("option", ["--threshold", "--prior"])
def test_a_misspelt_class_is_refused_and_not_ignored(cli, option):
    NaiveBayes().fit([{"x": 1}, {"x": 9}], ["ok", "fraud"]).save("m.nb")
    Path("new.csv").write_text("x\n1\n")
    assert 'it has "fraud", "ok"' in cli("predict m.nb new.csv", option, "Fraud=0.1", code=2).stderr
    assert cli("predict m.nb new.csv", option, "fraud=0.1").stdout == "row,prediction\n1,ok\n"


def test_a_failed_run_leaves_no_output_and_a_skipped_row_keeps_its_number(cli, model):
    Path("new.csv").write_text("amount,items\n50,1\nlots,2\n70\n1e200,1\n90,3\n")
    assert "line 3" in cli("predict m.nb new.csv -o out.csv", code=1).stderr
    assert sorted(os.listdir()) == ["m.nb", "new.csv"]
    written = rows(cli("predict m.nb new.csv --skip-bad-rows").stdout)
    assert [row["row"] for row in written] == ["1", "5"]


def test_absent_fields_are_named_and_a_foreign_file_is_refused(cli, model, caplog):
    Path("new.csv").write_text("AMOUNT,Items,country,gift\n50,1,nz,TRUE\n")
    cli("predict m.nb new.csv")
    assert 'lacks "note", which' in caplog.text
    Path("new.csv").write_text("height,width\n1,2\n")
    assert "none of the model's fields" in cli("predict m.nb new.csv", code=1).stderr
