"""The life of an instance of a Module, with a fault at each cloud call that changes something."""

import json
from collections.abc import Callable, Iterable
from functools import partial

from faults.audit import UNKNOWN, recorded_ids, violations
from faults.campaign import MAY_LOSE_A_CREATE, Campaign, Fault, inject
from faults.cloud import OWNER, Point, Trap
from faults.subjects import ROLE, TRUST, VPC, Subject
from harness import condition, wait
from harness.objects import Json

POLICY = json.dumps(json.dumps({"Version": "2012-10-17", "Statement": [TRUST]}))
MODULE = {"apiVersion": "tfbridge.dev/v1alpha1", "kind": "Module", "metadata": {"name": "rollout"}}
INSTANCE = {"apiVersion": "modules.tfbridge.dev/v1alpha1", "kind": "Rollout", "metadata": {"name": "main"}}
FAULTS_IN_A_ROLLOUT = 11
Wave = list[tuple[Subject, str]]
"""Calls that are under way together. None of the next wave can come before one of these has ended."""


def _block(subject: Subject, label: str, *lines: str) -> str:
    tags = f'tags = {{ Owner = "{subject.name}", Revision = "{subject.revision}" }}'
    if subject.kind is VPC:
        return "\n".join([f'resource "aws_vpc" "{label}" {{', tags, *lines, "}"])
    own = f'name = "{subject.name}"', f"assume_role_policy = {POLICY}"
    return "\n".join([f'resource "aws_iam_role" "{label}" {{', tags, *own, *lines, "}"])


def _have_sprung(traps: Iterable[Trap], _: Json) -> bool:
    return all(trap.sprung.is_set() for trap in traps)


class Rollout:
    """Creates, grows, revises and deletes one instance. Raises AssertionError at the first broken guarantee.

    Each block is named after its subject, and so are its child and its record.
    """

    def __init__(self, campaign: Campaign) -> None:
        self.campaign, self.rig, self.plane = campaign, campaign.rig, campaign.rig.plane
        self.network = Subject(VPC)
        self.reader, self.kept, self.spare, self.extra = (Subject(ROLE) for _ in range(4))
        self.subjects = [self.network, self.reader, self.kept, self.spare]
        self._approved: set[str] = set()
        self._expected_plan: dict[str, str] | None = None
        self._may_have_lost = False

    def run(self) -> None:
        network, reader, kept, spare, extra = self.network, self.reader, self.kept, self.spare, self.extra
        self._offer()
        first = [(it, it.kind.create) for it in (network, kept, spare)]
        self._act("create", lambda: self._ask(extras=0), first, [(reader, ROLE.create)])

        self.subjects.append(extra)
        self._act("grow", lambda: self._ask(extras=1), [(extra, ROLE.create)])

        network.incarnation, kept.revision, spare.deleted = 1, 1, True
        replaced = f"aws_vpc.{network.name}", f"aws_iam_role.{reader.name}"
        self._expected_plan = dict.fromkeys(replaced, "Replace") | {f"aws_iam_role.{spare.name}": "Delete"}
        calls = [(kept, ROLE.update), (reader, ROLE.delete), (network, VPC.delete)]
        calls += [(network, VPC.create), (reader, ROLE.create), (spare, ROLE.delete)]
        self._act("revise", self._offer, *([call] for call in calls))
        assert not self._deletions(kept, extra), "a child that no plan listed was deleted"

        for subject in self.subjects:
            subject.deleted = True
        first = [(it, ROLE.delete) for it in (reader, kept, extra)]
        delete = self.plane.delete
        self._act("delete", lambda: delete(self.rig.namespace, INSTANCE, wait=False), first, [(network, VPC.delete)])
        delete(None, MODULE)
        wait("all records to go", lambda: not self.plane.records(self.rig.namespace, self.rig.state_namespace))

    def _offer(self) -> None:
        network, kept = self.network, self.kept
        blocks = [
            'variable "extras" { type = number }',
            _block(network, network.name, f'cidr_block = "10.{network.incarnation}.0.0/16"'),
            # A role has to be replaced to get another path.
            _block(self.reader, self.reader.name, f'path = "/${{aws_vpc.{network.name}.id}}/"'),
            _block(self.extra, self.extra.name, "count = var.extras"),
            _block(kept, "moved" if kept.revision else kept.name),
            f"moved {{\nfrom = aws_iam_role.{kept.name}\nto = aws_iam_role.moved\n}}" if kept.revision else "",
            "" if self.spare.deleted else _block(self.spare, self.spare.name),
        ]
        self.plane.apply(None, MODULE | {"spec": {"files": {"main.tf": "\n".join(blocks)}}})
        self.plane.settled(None, MODULE)

    def _ask(self, **variables: object) -> None:
        self.plane.apply(self.rig.namespace, INSTANCE | {"spec": {"variables": variables}})

    def _deletions(self, *subjects: Subject) -> int:
        return sum(self.rig.cloud.calls.count((subject.name, subject.kind.delete)) for subject in subjects)

    def _arm(self, wave: Wave) -> tuple[Fault, dict[str, Trap]]:
        fault, random = self.campaign.deal(), self.campaign.random
        points = {it.name: Point(call, 0, fault is not Fault.THROTTLED and random.random() < 0.6) for it, call in wave}
        return fault, {name: self.rig.cloud.trap(name, point) for name, point in points.items()}

    def _act(self, name: str, begin: Callable[[], object], *waves: Wave) -> None:
        tally, armed = self.campaign.tally, self._arm(waves[0])
        self._may_have_lost = False
        begin()
        for number, wave in enumerate(waves):
            fault, traps = armed
            held = "; ".join(f"{owner} {trap.point}" for owner, trap in traps.items())
            print(f"{tally.faults.total() + 1}. {fault}, as an instance is to {name}: {held}", flush=True)
            # An approval before the first wave would let the second pass before its traps are set.
            self._until(f"the calls to hold: {held}", partial(_have_sprung, traps.values()), answers=number > 0)
            self._check_order(wave)
            if number + 1 < len(waves):
                armed = self._arm(waves[number + 1])
            records = self.rig.records()
            assert all(records[owner]["intent"] for owner in traps), "a change has no intent"
            inject(self.rig, fault, traps)
            self._may_have_lost |= fault in MAY_LOSE_A_CREATE
            tally.faults[fault] += 1
            tally.hits[fault] += len(wave)
            tally.applies[fault] += len(wave)
            tally.changes[f"instance: {name}"] += len(wave)
        self._until("the instance to come to rest", self._rests)
        found = violations(self.rig, self.subjects)
        assert not found, "\n".join(found)

    def _check_order(self, wave: Wave) -> None:
        reader = self.rig.remote()[self.reader.name]
        assert (self.network, VPC.delete) not in wave or not reader, "the network is deleted before its reader"
        assert (self.spare, ROLE.delete) not in wave or reader, "a child is pruned before the others are in sync"

    def _rests(self, found: Json) -> bool:
        if not found or self.network.deleted:
            return not found
        status, revision = found["status"], self.plane.get(None, MODULE)["status"]["revision"]
        is_current = (status["observedGeneration"], status["revision"]) == (found["metadata"]["generation"], revision)
        return is_current and condition(status, "Synced")[1] == "UpToDate"

    def _until(self, what: str, test: Callable[[Json], bool], answers: bool = True) -> None:
        def passes(found: Json) -> bool:
            self.rig.restore()
            plan = found.get("status", {}).get("plan", {})
            if answers and plan.get("awaitsApproval") and plan["id"] not in self._approved:
                self._approve(plan)
            return test(found)

        self.plane.until(self.rig.namespace, INSTANCE, f"get to {what}", passes)

    def _approve(self, plan: Json) -> None:
        """Only the revision takes an approval, and a create whose outcome is unknown."""
        lost = [entry for entry in plan["resources"] if entry.get("note", "").startswith(UNKNOWN)]
        if self._expected_plan:
            assert {entry["address"]: entry["action"] for entry in plan["resources"]} == self._expected_plan, plan
            assert not self._deletions(*self.subjects), "a child was deleted before the approval"
            self._expected_plan = None
        else:
            assert lost and self._may_have_lost, f"the instance needs a person for no good reason: {plan}"
        for entry in lost:
            self._undo_lost_create(OWNER.findall(entry["object"])[0])
        self._approved.add(plan["id"])
        self.plane.annotate(self.rig.namespace, INSTANCE, "tfbridge.dev/approve", plan["id"])

    def _undo_lost_create(self, owner: str) -> None:
        """Nothing can be imported into a child, so what the create made has to go before it is repeated."""
        rig = self.rig
        made = set(rig.remote()[owner]) - recorded_ids(rig.records()[owner])
        assert len(made) <= 1, f"duplicate: one lost create cannot explain {sorted(made)}"
        with rig.cloud.mock_lock:
            for found in made:
                if owner == self.network.name:
                    rig.ec2.delete_vpc(VpcId=found)
                else:
                    rig.iam.delete_role(RoleName=found)
        self.campaign.tally.remedies[f"{'delete by hand and ' if made else ''}approve, on an instance"] += 1
