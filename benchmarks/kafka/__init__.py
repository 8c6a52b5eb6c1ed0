"""Benchmarks on real Apache Kafka. Each of these modules has `run(repeats)` and is a command:

throughput  topic to topic, beside hand-written pipelines
latency     from a record's sending to its committed prediction
side_paths  Avro, bad messages and `send`
endurance   recovery, start-up, memory and a second worker
"""
