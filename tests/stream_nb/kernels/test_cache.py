"""The cache, tried on a tiny package whose every run is a fresh process."""

import json
import os
import platform
import subprocess
import sys
import textwrap

import pytest

from stream_nb.kernels.processors import Target

SOURCES = {
    "constants": """
        import numpy as np
        STEP = 1
        TABLE = np.zeros(5000, np.int64)
        TABLE[2500] = 10
    """,
    "parts": """
        import constants
        from constants import STEP
        from stream_nb.kernels.compiled import inlined

        @inlined
        def part(x):
            return x + STEP + constants.TABLE[x * 2500] + 100
    """,
    "whole": """
        from collections import namedtuple
        from parts import part
        from stream_nb.kernels.compiled import borrowing_kernel

        Pair = namedtuple("Pair", "first second")

        @borrowing_kernel
        def whole(pair):
            return part(pair.first)

        def answer():
            return whole(Pair(1, 0))
    """,
}
RUN = """
import json, logging, whole
logging.basicConfig(format="%(message)s", level="INFO")
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    print(json.dumps([whole.answer(), bool(compiles.buffer)]))
"""
V2 = "+64bit,+cx16,+sahf,+popcnt,+crc32,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2"
V3 = f"{V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
V4 = f"{V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
COMPILED, LOADED = True, False

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="levels are x86-64's")


class Package:
    def __init__(self, root):
        self.folder, self.home = root / "package", root / "home"
        self.folder.mkdir()
        self.home.mkdir()
        for name, source in SOURCES.items():
            (self.folder / f"{name}.py").write_text(textwrap.dedent(source))

    def edit(self, module, old, new):
        """Leaves the file's time as it was, as installers and image builders may."""
        path = self.folder / f"{module}.py"
        before, source = path.stat(), path.read_text()
        assert old in source
        path.write_text(source.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def python(self, code, **variables):
        environment = {name: own for name, own in os.environ.items() if "NUMBA" not in name}
        environment |= {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home), **variables}
        # Root obeys file modes once it lacks the capability to override them.
        obedient = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        command = [*obedient, sys.executable, "-B", "-c", code]
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def run(self, then="", **variables):
        """The kernel's answer, and whether anything was compiled."""
        ended = self.python(RUN + then, **variables)
        assert ended.returncode == 0, ended.stderr
        self.log = ended.stderr
        return tuple(json.loads(ended.stdout))

    def cached(self):
        return sorted(path for path in self.folder.rglob("*.*") if path.suffix != ".py")

    def lock(self, *folders):
        for folder in folders:
            for path in (folder, *folder.rglob("*")):
                path.chmod(0o555)
            assert "PermissionError" in self.python(f"open({str(folder / 'x')!r}, 'w')").stderr


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_change_to_whatever_a_kernel_uses_takes_effect(package):
    assert package.run() == (112, COMPILED)
    for edit, answer in {
        ("parts", "+ 100", "+ 200"): 212,
        ("constants", "STEP = 1", "STEP = 2"): 213,
        ("constants", "= 10", "= 20"): 223,
        ("whole", "first second", "second first"): 202,
    }.items():
        package.edit(*edit)
        assert package.run() == (answer, COMPILED), edit


def test_other_changes_compile_nothing(package):
    package.run(PYTHONHASHSEED="1")
    package.edit("constants", "STEP = 1", "UNUSED = 5\nSTEP = 1")
    package.edit("whole", "Pair = ", "# A comment.\nPair = ")
    os.utime(package.folder / "parts.py", (0, 0))
    assert package.run(PYTHONHASHSEED="2") == (112, LOADED)
    assert package.log == ""


def test_an_upgrade_under_a_running_process_leaves_no_old_code_for_the_next(package):
    upgrade = "path = Path('parts.py'); path.write_text(path.read_text().replace('100', '200'))"
    ended = package.python(f"import whole; from pathlib import Path; {upgrade}; whole.answer()")
    assert ended.returncode == 0, ended.stderr
    assert package.run() == (212, COMPILED)


def test_stale_entries_are_removed(package):
    package.run()
    package.edit("parts", "+ 100", "+ 200")
    package.run()
    assert len(package.cached()) == 1
    package.edit("whole", "whole(", "renamed(")
    package.run()
    assert len(package.cached()) == 1
    (package.folder / "whole.py").rename(package.folder / "moved.py")
    assert package.python("import moved; moved.answer()").returncode == 0
    assert [path.name.split(".")[:2] for path in package.cached()] == [["moved", "renamed"]]


def test_an_entry_that_is_cut_short_is_compiled_again(package):
    package.run()
    for path in package.cached():
        os.truncate(path, path.stat().st_size // 2)
    assert package.run() == (112, COMPILED)
    assert package.run() == (112, LOADED)


def test_a_read_only_cache_is_read_and_what_it_lacks_is_kept_elsewhere(package):
    package.run()
    package.lock(package.folder)
    assert package.run() == (112, LOADED)
    (package.folder / "parts.py").chmod(0o644)
    package.edit("parts", "+ 100", "+ 200")
    assert package.run() == (212, COMPILED)
    assert package.run() == (212, LOADED)


def test_a_read_only_numba_cache_dir_is_read(package):
    package.run(NUMBA_CACHE_DIR=str(package.home))
    assert package.cached() == []
    package.lock(package.folder, package.home)
    assert package.run(NUMBA_CACHE_DIR=str(package.home)) == (112, LOADED)


def test_with_no_writable_folder_a_kernel_runs_and_the_log_says_what_to_set(package):
    package.lock(package.folder, package.home)
    assert package.run() == (112, COMPILED)
    assert "set NUMBA_CACHE_DIR to a writable folder" in package.log


@on_x86
def test_a_baked_cache_serves_other_processors(package):
    package.run("from stream_nb.kernels.baking import bake; bake()")
    assert package.run(NUMBA_CPU_NAME="nehalem", NUMBA_CPU_FEATURES=V2) == (112, LOADED)
    assert package.run(NUMBA_CPU_NAME="generic") == (112, COMPILED)


@on_x86
@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_a_processor_takes_no_code_that_it_cannot_run_or_that_wastes_its_vectors(package, level):
    # Nothing is run, since this processor may lack what it pretends to have.
    code = (
        "import numba, whole; whole.whole.compile((numba.typeof(whole.Pair(1, 0)),));"
        "print(len(whole.whole.stats.cache_hits))"
    )

    def loads(processor, features):
        ended = package.python(code, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=features)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout == "1\n"

    assert not loads(level, "")
    assert loads("haswell", V3) == (level == "x86-64-v3")


def test_a_level_needs_every_one_of_its_features():
    def levels(features):
        return [own.processor for own in Target("triple", "own", features).runnable()[1:]]

    assert levels(V4) == ["x86-64-v4"]
    assert levels(V4.replace("+avx512vl", "-avx512vl")) == ["x86-64-v3"]
    assert levels(V4.replace("+fma", "-fma")) == ["x86-64-v2"]
    assert levels(V4.replace("+popcnt", "-popcnt")) == levels("+neon,+sve") == levels("") == []
