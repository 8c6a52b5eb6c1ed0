"""The command line that the Kafka benchmarks share."""

import argparse
from collections.abc import Callable, Collection

from benchmarks.results import Row, show


def main(run: Callable[..., list[Row]], parts: Collection[str], **flags: str) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=list(parts), action="append", default=[])
    for flag, description in flags.items():
        parser.add_argument("--" + flag.replace("_", "-"), action="store_true", help=description)
    show(run(**vars(parser.parse_args())))
