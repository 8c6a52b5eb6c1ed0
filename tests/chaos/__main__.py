"""Kill, pause and cut off workers and brokers under load, then check that nothing was lost."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from consumers.kafka import CLIENTS
from tests.broker import start_cluster
from tests.chaos.run import Chaos
from tests.chaos.upgrade import RollingUpgrade
from tests.chaos.workers import SABOTAGE
from tests.support.traffic import CLASSES


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=54)
    parser.add_argument("--client", choices=CLIENTS, help="by default, both in one group")
    parser.add_argument("--late-labels", action="store_true")
    parser.add_argument("--default-label", choices=CLASSES, help="goes with --late-labels")
    parser.add_argument("--sabotage", choices=SABOTAGE, help="break the guarantee on purpose")
    parser.add_argument(
        "--upgrade-from", metavar="REF", help="start with that commit's workers, and upgrade them"
    )
    options = vars(parser.parse_args())
    ref = options.pop("upgrade_from")
    scenario = partial(RollingUpgrade, ref=ref) if ref else Chaos
    folder = Path(tempfile.mkdtemp(prefix="stream-nb-chaos-"))
    print(f"the workers' logs and checkpoints are in {folder}", flush=True)
    with start_cluster(brokers=3) as cluster:
        try:
            scenario(cluster, "chaos", folder, **options).run()
        except AssertionError as failure:
            sys.exit(f"FAILED: {failure}")
    print("PASSED")


if __name__ == "__main__":
    main()
