"""Imported once by the fork server, so that each worker process starts at once."""

import importlib

from consumers.drift import DriftWatch
from consumers.step import Step, StepSettings
from stream_nb import NaiveBayes

for module in ("kafka.confluent", "kafka.kafka_python"):
    importlib.import_module(f"consumers.{module}")
importlib.import_module("tests.kafka_side.processes")
Step(NaiveBayes(), StepSettings()).warm_up()
DriftWatch()
