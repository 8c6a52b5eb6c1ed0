"""kafka-python and river's `GaussianNB`, called as river's documentation shows."""

from river.naive_bayes import GaussianNB

from benchmarks.kafka.peers.job import given_job
from benchmarks.kafka.peers.python_river import loop
from benchmarks.kafka.peers.river_model import Record

model = GaussianNB()


def answer(record: Record, topic: str, partition: int, offset: int) -> Record:
    label = record.pop("label")
    chances = model.predict_proba_one(record)
    model.learn_one(record, label)
    best = max(chances, key=chances.__getitem__, default=None)
    return {
        "prediction": best,
        "confidence": chances.get(best, 0.0),
        "probabilities": chances,
        "source": {"topic": topic, "partition": partition, "offset": offset},
    }


if __name__ == "__main__":
    loop(given_job(), answer)
