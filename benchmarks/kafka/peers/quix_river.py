"""Quix Streams and river, exactly once. It runs in an environment of its own."""

import tempfile
from typing import Any

from quixstreams import Application, message_context

from benchmarks.kafka.peers.job import CONSUMER, PRODUCER, Job, given_job, start_working
from benchmarks.kafka.peers.river_model import RiverModel


def main(job: Job, state: str) -> None:
    model = RiverModel(job.layout)

    def answer(record: dict[str, Any]) -> dict[str, Any]:
        place = message_context()
        return model.answer(record, place.topic, place.partition, place.offset)

    app = Application(
        broker_address=job.brokers,
        consumer_group=job.output,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        consumer_extra_config=CONSUMER,
        producer_extra_config=PRODUCER,
        state_dir=state,
        loglevel="ERROR",
    )
    app.dataframe(app.topic(job.input)).apply(answer).to_topic(app.topic(job.output))
    start_working()
    app.run()  # It handles SIGTERM itself.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(given_job(), folder)
