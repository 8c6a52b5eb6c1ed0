"""The Kafka worker: answers every record of a topic once, and learns each labelled one once."""

from consumers.worker.model_log.model_topic import current_model
from consumers.worker.settings import WorkerSettings
from consumers.worker.worker import Worker

__all__ = ["Worker", "WorkerSettings", "current_model"]
