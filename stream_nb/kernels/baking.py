"""Compiles kernels for other processors, so that an image's cache serves wherever it runs."""

import os
import pickle
import pkgutil
import platform
import subprocess
import sys

from stream_nb.kernels.compiled import KERNELS
from stream_nb.kernels.processors import LEVELS


def bake() -> None:
    """Cache every kernel that this process has used, for each level of x86-64.

    The code is never run, so this processor need not be of that level. On another architecture
    it does nothing.
    """
    if platform.machine() != "x86_64":
        return
    used = {f"{own.__module__}:{own.__name__}": own.signatures for own in KERNELS}
    for level in LEVELS:
        # numba chooses its processor once in a process.
        environment = os.environ | {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}
        command = [sys.executable, "-m", __name__]
        subprocess.run(command, input=pickle.dumps(used), env=environment, check=True)


if __name__ == "__main__":
    for name, signatures in pickle.load(sys.stdin.buffer).items():
        for signature in signatures:
            pkgutil.resolve_name(name).compile(signature)
