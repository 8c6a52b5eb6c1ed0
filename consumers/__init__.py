"""The programs that feed the library: the Kafka worker, file runs and the command line."""
