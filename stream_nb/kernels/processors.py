"""Which compiled code a processor can run at its full vector width."""

from typing import NamedTuple

_V2 = frozenset({"cx16", "sahf", "popcnt", "crc32", "sse3", "ssse3", "sse4.1", "sse4.2"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

#: The x86-64 psABI's levels and the features of each, as LLVM names them. Their vectors have
#: 512, 256 and 128 bits.
LEVELS = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2}


class Target(NamedTuple):
    """What LLVM compiles for."""

    triple: str
    processor: str
    features: str  # Such as "+avx2,-avx512f". If it is empty, the processor's name implies them.

    def runnable(self) -> list[Target]:
        """This target and, if it has one, its highest level. A lower one would be slower."""
        present = {name[1:] for name in self.features.split(",") if name.startswith("+")}
        levels = [level for level, needed in LEVELS.items() if needed <= present]
        return [self, *(Target(self.triple, level, "") for level in levels[:1])]
