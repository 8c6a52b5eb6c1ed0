import time


def eventually(condition, patience=120):
    """The condition's first true value. The patience only ends a test that has failed."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
