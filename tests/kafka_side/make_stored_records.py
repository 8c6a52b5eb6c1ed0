"""Writes the stored model-topic records that every later release must still open.

    python -m tests.kafka_side.make_stored_records

Run it only when the format's version changes, and keep the older folders.
"""

import json
from pathlib import Path

from consumers.step import Step, StepSettings
from consumers.worker.entries import FORMAT, Base, Declaration, Delta, pieces_of
from consumers.worker.fold import Fold
from consumers.worker.ledger import Cut, Habits, Ledger, Range
from stream_nb import model_file
from stream_nb.table import from_records
from tests.kafka_side.traffic import Traffic, new_model

STORED = Path(__file__).parent / "stored"


def main():
    folder, traffic = STORED / f"format-{FORMAT}", Traffic(seed=0)
    folder.mkdir(parents=True, exist_ok=True)
    ledger = Ledger(
        group="stored",
        terms={"--input": "in", "--label": "label"},
        topic_ids={"in": "input-id", "stored.model": "model-id"},
        covered={"in": [0]},
    )
    fold = Fold(ledger, new_model())
    names = iter(["0-base", "1-declaration", "2-delta", "3-snapshot"])

    def publish(entry):
        (piece,) = pieces_of(entry)
        (folder / f"{next(names)}.bin").write_bytes(piece)
        fold.add(piece, fold.cursor, "stored")

    publish(Base(ledger, model_file.dumps(new_model())))
    records = [traffic.record(labelled=1) for _ in range(30)]
    step, table = Step(fold.replica, StepSettings(id="id")), from_records(records)
    publish(Declaration(step.new_kinds(table), Habits("out", "id", 60.0)))
    step.run(table)
    live, mistake = fold.replica.live.core, records.pop()
    taken = live.prepare(from_records([mistake]), [mistake["label"]], reserved=("id", "label"))
    fold.replica.unlearn(live.apart(taken))
    cuts = [Cut(0, 5, 3, 2, 1)]
    publish(Delta(fold.writer, [Range("in", 0, 0, 30)], fold.replica.take_delta(), cuts))
    publish(fold.snapshot())

    questions = [traffic.record(labelled=0) for _ in range(5)]
    questions = [{k: v for k, v in each.items() if k != "id"} for each in questions]
    answers = fold.replica.committed.predict_proba(questions).tolist()
    expected = {"records": records, "questions": questions, "probabilities": answers}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
