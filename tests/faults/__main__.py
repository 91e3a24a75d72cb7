"""Runs a campaign and prints its figures as Markdown."""

import argparse
import time

from faults.campaign import Campaign, Fault, Tally
from faults.rig import Rig
from faults.rollout import FAULTS_IN_A_ROLLOUT, Rollout
from harness import ControlPlane
from harness.network import isolate

LOG_TAIL = 8000


def report(tally: Tally) -> None:
    columns = tally.faults, tally.hits, tally.applies, tally.stops
    print("\n| Fault | Faults | Changes hit | Of those, in an apply | `CreateOutcomeUnknown` |\n|---|--:|--:|--:|--:|")
    for fault in Fault:
        print(f"| {fault} | {' | '.join(str(column[fault]) for column in columns)} |")
    print(f"| all | {' | '.join(str(column.total()) for column in columns)} |\n")
    for name, number in [*sorted(tally.changes.items()), *sorted(tally.remedies.items())]:
        print(f"- {name}: {number}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="faults")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, required=True, help="how many faults to inject into single resources")
    parser.add_argument(
        "--rollouts", type=int, default=0, help=f"of an instance, with {FAULTS_IN_A_ROLLOUT} faults each"
    )
    arguments = parser.parse_args()
    isolate()
    with ControlPlane() as plane, Rig(plane) as rig:
        campaign, started = Campaign(rig, arguments.seed), time.monotonic()
        try:
            for _ in range(arguments.count):
                campaign.round()
            campaign.finish()
            for _ in range(arguments.rollouts):
                Rollout(campaign).run()
        except AssertionError:
            print(rig.sidecar.output()[-LOG_TAIL:], rig.controller.output()[-LOG_TAIL:], sep="\n")
            raise
        finally:
            report(campaign.tally)
        count = campaign.tally.faults.total()
        print(f"\nNo guarantee was broken in {count} faults and {time.monotonic() - started:.0f} s.")


main()
