"""Imported once by the fork server, so that each worker process starts at once."""

import importlib

from consumers.step import StepSettings
from consumers.warm_up import warm_up
from consumers.watches.drift import DriftWatch
from stream_nb import NaiveBayes

for module in ("kafka.confluent", "kafka.kafka_python"):
    importlib.import_module(f"consumers.{module}")
importlib.import_module("tests.support.processes")
warm_up(NaiveBayes().options, StepSettings())
DriftWatch()
