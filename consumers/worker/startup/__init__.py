"""What comes before a worker joins its group: topics, the base and the checks."""
