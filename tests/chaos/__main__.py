"""python -m tests.chaos [--seed N] [--messages N] [--only NAME]"""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos import campaign, clocks
from tests.chaos.scenarios import FULL
from tests.chaos.table import table
from tests.support import postgres


def main():
    options = _options()
    chosen = [each for each in FULL if options.only in (None, each.name)]
    _check_programs(chosen)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, and so unmount.
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # It remarks on each link that we cut.
    folder = Path(tempfile.mkdtemp(prefix="sendledger-chaos-"))
    folder.chmod(0o711)
    print(f"Seed {options.seed}. Logs are in {folder} while it runs.", flush=True)
    verdicts = []
    for scenario in chosen:
        messages = options.messages * scenario.share // sum(each.share for each in chosen)
        print(f"{scenario.name}: {messages:,} messages ...", flush=True)
        verdicts.append(campaign.run(scenario, messages, options.seed, folder / scenario.name))
    print(f"\n{table(verdicts)}\n\nThe full disk was {verdicts[0].disk}.")
    if breaches := [f"{each.name}: {text}" for each in verdicts for text in each.breaches]:
        print(f"FAILED with --seed {options.seed}. The logs stay in {folder}.", *breaches, sep="\n")
        return 1
    shutil.rmtree(folder)
    print("Passed: nothing lost, no duplicate, and every doubtful message listed.")
    return 0


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Fault campaign.")
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    parser.add_argument("--messages", type=int, default=100_000, help="in all; default: 100000")
    parser.add_argument("--only", choices=[each.name for each in FULL], help="one scenario")
    options = parser.parse_args()
    if not 100 <= options.messages <= 200_000:
        parser.error("--messages must be from 100 to 200000.")
    return options


def _check_programs(scenarios):
    if not clocks.find_library():
        sys.exit(f"libfaketime is not installed. Install it with: {clocks.HOW_TO_INSTALL}")
    if any(each.database == "postgres" for each in scenarios) and not postgres.find_programs():
        sys.exit(f"PostgreSQL is not installed. Install it with: {postgres.HOW_TO_INSTALL}")


if __name__ == "__main__":
    sys.exit(main())
