"""The stored form of models, and the upgrades of what earlier releases stored."""
