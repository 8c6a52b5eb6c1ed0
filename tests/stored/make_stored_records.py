"""Writes the stored model-topic records that every later release must still open.

    python -m tests.stored.make_stored_records

Run it on the commit that is released. It leaves a format that is already stored as it is.
"""

import json
from pathlib import Path

from consumers.step import Step, StepSettings
from consumers.worker.ledger import Cut, GroupDefaults, Ledger, Range
from consumers.worker.model_log.entries import Base, Declaration, Delta, pieces_of
from consumers.worker.model_log.fold import Fold
from stream_nb.records.table import from_records
from stream_nb.storage.upgrades import ENTRY
from tests.support.traffic import Traffic, new_model

STORED = Path(__file__).parent


def write_records(folder):
    """One entry of each kind in the current format, and what their model must answer."""
    traffic = Traffic(seed=0)
    ledger = Ledger(
        group="stored",
        fixed_options={"--input": "in", "--label": "label"},
        topic_ids={"in": "input-id", "stored.model": "model-id"},
        covered={"in": {0: 0}},
    )
    fold = Fold(ledger, new_model())
    names = iter(["0-base", "1-declaration", "2-delta", "3-snapshot"])

    def publish(entry):
        (piece,) = pieces_of(entry)
        (folder / f"{next(names)}.bin").write_bytes(piece)
        fold.add(piece, fold.cursor, "stored")

    publish(Base(ledger, new_model().to_bytes()))
    records = [traffic.record(labelled=1) for _ in range(30)]
    step, table = Step(fold.replica, StepSettings(id="id")), from_records(records)
    publish(Declaration(step.new_kinds(table), GroupDefaults("out", "id", 60.0)))
    step.run(table)
    mistake = records.pop()
    fold.replica.unlearn(from_records([mistake]), [mistake["label"]], ("id", "label"))
    cuts = [Cut(0, 5, 3, 2, 1)]
    publish(Delta(fold.writer, [Range("in", 0, 0, 30)], fold.replica.take_delta(), cuts))
    publish(fold.snapshot())

    questions = [traffic.record(labelled=0) for _ in range(5)]
    questions = [{k: v for k, v in each.items() if k != "id"} for each in questions]
    answers = fold.replica.committed.predict_proba(questions).tolist()
    expected = {"records": records, "questions": questions, "probabilities": answers}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    target = STORED / f"format-{ENTRY.version}" / "entries"
    if not target.exists():
        target.mkdir(parents=True)
        write_records(target)
