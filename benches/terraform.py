"""Terraform files, in turns by OpenTofu and by tfbridge: an apply, a first plan, and plans of modules."""

import argparse
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from usage import Split, timed
from work import print_machine, print_table, say

from harness import BIN, BINARY, Local, Moto, Tofu
from harness.network import isolate

ROUNDS = 5
COUNT = 500
MODULES = Path(__file__).parent / "modules"

Timing = tuple[float, Split]


class Rivals(NamedTuple):
    """Each has the same files in a folder of its own."""

    tofu: Tofu
    local: Local

    def theirs(self, *words: str) -> Timing:
        return timed([BIN / "tofu", *words], cwd=self.tofu.folder, env=os.environ | self.tofu.env)

    def ours(self, verb: str, *flags: str) -> Timing:
        return timed([BINARY, verb, ".", *flags, *self.local.flags], cwd=self.local.folder)


@contextmanager
def rivals(moto: Moto | None, text: str = "", folder: Path | None = None) -> Iterator[Rivals]:
    with Tofu() as tofu, Local() as local:
        for runner in tofu, local:
            if folder:
                shutil.copytree(folder, runner.folder, dirs_exist_ok=True)
            else:
                runner.write("main.tf", text)
            if moto:
                runner.write("mock.tf.json", json.dumps({"provider": {"aws": moto.terraform_settings()}}))
        tofu.call("get")
        yield Rivals(tofu, local)


def row(title: str, target: str, one_round: Callable[[], tuple[float, float]], inverse: bool = False) -> list[str]:
    say(f"measuring: {title}")
    rounds = [one_round() for _ in range(ROUNDS)]
    theirs, ours = map(median, zip(*rounds, strict=True))
    ratio = median(theirs / ours for theirs, ours in rounds)
    shown = f"**{1 / ratio:.3f}** of its CPU" if inverse else f"**{ratio:.1f}** times faster"
    return [title, f"{theirs:.2f} s", f"{ours:.2f} s", shown, target]


def apply() -> tuple[float, float]:
    with rivals(None, f'resource "random_pet" "it" {{ count = {COUNT} }}') as both:
        return both.theirs("apply", "-auto-approve")[0], both.ours("apply", "--yes")[0]


def first_plan(moto: Moto) -> tuple[float, float]:
    with rivals(moto, 'resource "aws_iam_user" "it" { name = "it" }') as both:
        flags = both.local.flags
        flags[flags.index("--cache-dir") + 1] = "empty"
        return both.theirs("plan")[0], both.ours("plan")[0]


def unchanged(moto: Moto, folder: Path) -> list[str]:
    with rivals(moto, folder=folder) as both:
        both.theirs("apply", "-auto-approve")
        both.ours("apply", "--yes")
        return row(
            f"A plan of `{folder.name}` with no changes",
            "5",
            lambda: (both.theirs("plan", "-detailed-exitcode")[0], both.ours("plan", "--detailed-exitcode")[0]),
        )


def expansion(moto: Moto, folder: Path) -> list[str]:
    with rivals(moto, folder=folder) as both:
        title = f"A plan that creates `{folder.name}`, CPU without providers"
        return row(title, "0.1", lambda: (both.theirs("plan")[1].host, both.ours("plan")[1].host), inverse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usage = "a root module for aws, with no provider block, "
    parser.add_argument("--unchanged", type=Path, nargs="*", default=[MODULES / "network"], help=usage + "to apply")
    parser.add_argument("--expand", type=Path, nargs="*", default=[MODULES / "cluster"], help=usage + "to plan")
    options = parser.parse_args()
    isolate()
    print_machine()
    with Moto() as moto:
        rows = [
            row(f"An apply of {COUNT} new `random_pet`", "2", apply),
            row("A first plan for aws, with no schema cache", "1.5", lambda: first_plan(moto)),
            *(unchanged(moto, folder) for folder in options.unchanged),
            *(expansion(moto, folder) for folder in options.expand),
        ]
    print_table(["Work", "OpenTofu", "tfbridge", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
