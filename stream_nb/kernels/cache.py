"""Keeps compiled kernels on disk, one file for each signature and processor.

It stands in for numba's own cache, which notices a change only in a kernel's own file, reads only
folders that it can write to, and serves only the very processor that filled it.
"""

import functools
import logging
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize, sigutils
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher

from stream_nb.kernels.fingerprint import described_type, digest, fingerprint
from stream_nb.kernels.processors import Target

log = logging.getLogger(__name__)

config: Any = numba.config  # Its attributes are made from the environment as it loads.

_SUFFIX = f"{sys.implementation.cache_tag}.kernel"  # Two Pythons may share one source folder.


class KernelCache(caching.NullCache):
    """One kernel's files, named `module.kernel.fingerprint.variant.python.kernel`."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._kernel, self._function = kernel, kernel.py_func
        self._source = Path(self._function.__code__.co_filename)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The compiled kernel for a signature, or None."""
        target_context.refresh()
        version = fingerprint(self._kernel)
        for target in Target(*target_context.codegen().magic_tuple()).runnable():
            for folder in self._folders():
                path = folder / self._file_name(version, sig, target)
                # A file that a crash has cut short is as good as none.
                with suppress(OSError, EOFError, pickle.UnpicklingError):
                    return CompileResult._rebuild(target_context, *pickle.loads(path.read_bytes()))
        _say_once("compiling the kernels")
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Write to the first folder that allows it."""
        if cres.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        version, data = fingerprint(self._kernel), serialize.dumps(cres._reduce())
        name = self._file_name(version, sig, Target(*cres.codegen.magic_tuple()))
        for folder in self._folders():
            with suppress(OSError):
                _write(folder / name, data)
                self._remove_stale(folder, version)
                return
        _say_once("to avoid compiling at each start, set NUMBA_CACHE_DIR to a writable folder")

    def _folders(self) -> list[Path]:
        """`NUMBA_CACHE_DIR` if it is set, or else beside the source and in the user's cache."""
        arguments = self._function, str(self._source)
        locators: list[Any] = (
            [caching.UserProvidedCacheLocator]
            if config.CACHE_DIR
            else [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        )
        return [Path(locator(*arguments).get_cache_path()) for locator in locators]

    def _file_name(self, version: str, signature: Any, target: Target) -> str:
        arguments, _ = sigutils.normalize_signature(signature)
        # What the environment can change in the code, as when someone is debugging.
        settings = config.BOUNDSCHECK, config.OPT, config.LOOP_VECTORIZE, config.DEBUGINFO_DEFAULT
        variant = digest((list(map(described_type, arguments)), target, settings))
        return f"{self._source.stem}.{self._function.__name__}.{version}.{variant}.{_SUFFIX}"

    def _remove_stale(self, folder: Path, version: str) -> None:
        """Remove this kernel's other versions, and the kernels and modules that are gone."""
        for path in folder.glob(f"*.{_SUFFIX}"):
            module, kernel, its_version, *_ = path.name.split(".")
            if module != self._source.stem:
                is_stale = not self._source.with_stem(module).exists()
            elif kernel != self._function.__name__:
                is_stale = kernel not in self._function.__globals__
            else:
                is_stale = its_version != version
            if is_stale:
                path.unlink(missing_ok=True)


def _write(path: Path, data: bytes) -> None:
    """Other processes see the whole file or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(uuid.uuid4().hex)
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def _say_once(message: str) -> None:
    log.info(message)
