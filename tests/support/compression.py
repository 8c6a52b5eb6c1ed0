"""The one gap between the clients: kafka-python needs the lz4 package, which may be absent."""

import pytest


def skip_without_lz4(codec, *client_names):
    if codec == "lz4" and "kafka-python" in client_names:
        pytest.importorskip("lz4")
