"""kafka-python's consumer and producer, tuned as the worker tunes them."""

from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from benchmarks.kafka.peers.job import Job


def connect(job: Job, transactional: bool) -> tuple[Any, Any]:
    consumer = KafkaConsumer(
        job.input,
        bootstrap_servers=job.brokers,
        group_id=job.output,
        auto_offset_reset="earliest",
        enable_auto_commit=not transactional,
        isolation_level="read_committed",
        fetch_max_wait_ms=50,
    )
    producer = KafkaProducer(
        bootstrap_servers=job.brokers,
        transactional_id=job.output if transactional else None,
        batch_size=256 << 10,
        linger_ms=5,
        retry_backoff_ms=5,
    )
    return consumer, producer
