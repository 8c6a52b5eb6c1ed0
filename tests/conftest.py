from hypothesis import settings

from consumers.step import StepSettings
from consumers.warm_up import warm_up
from stream_nb import NaiveBayes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Compile the kernels once, before the test processes and their workers all try to."""
    if not hasattr(session.config, "workerinput"):
        warm_up(NaiveBayes().options, StepSettings())
