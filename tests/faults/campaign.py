"""Rounds of one fault each: start changes, hold them, break something, restore it, and count."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from random import Random

from faults.audit import come_to_rest, recorded_ids, violations
from faults.cloud import Answer, Point, Trap
from faults.rig import Rig
from faults.subjects import ROLE, VPC, Change, Subject
from harness import wait

CHANGES_PER_FAULT = 2
MAX_SUBJECTS = 4


class Fault(StrEnum):
    CONTROLLER = "kill the controller"
    SIDECAR = "kill the sidecar"
    PROVIDER = "kill the provider"
    API = "cut the API server off"
    API_AND_CONTROLLER = "cut the API server off, then kill the controller"
    LOST = "lose a cloud call or its reply"
    FAILED = "fail a cloud call"
    THROTTLED = "throttle a cloud call"


# The only faults that may need a person, and only if they hit a create.
MAY_LOSE_A_CREATE = {Fault.SIDECAR, Fault.PROVIDER, Fault.LOST, Fault.FAILED}
ANSWERS = dict.fromkeys(MAY_LOSE_A_CREATE, Answer.NONE) | {
    Fault.FAILED: Answer.FAILED,
    Fault.THROTTLED: Answer.THROTTLED,
}


@dataclass
class Flight:
    """A change with one of its calls held."""

    subject: Subject
    change: Change
    trap: Trap

    def __str__(self) -> str:
        return f"{self.subject.kind.name} {self.subject.name} ({self.change}) {self.trap.point}"


@dataclass
class Tally:
    faults: Counter[Fault] = field(default_factory=Counter)
    hits: Counter[Fault] = field(default_factory=Counter)
    """Changes that were held when the fault came."""
    applies: Counter[Fault] = field(default_factory=Counter)
    """Those of them whose record held an intent. The others were reading between two steps or after the last."""
    stops: Counter[Fault] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    remedies: Counter[str] = field(default_factory=Counter)


def inject(rig: Rig, fault: Fault, traps: dict[str, Trap]) -> None:
    """Breaks something while these calls are held, by the name of their subject, and mends it again."""
    cuts, logged = fault in (Fault.API, Fault.API_AND_CONTROLLER), rig.controller.log.stat().st_size
    if cuts:
        rig.cable.cut()
    elif fault is Fault.CONTROLLER:
        rig.controller.stop()
    elif fault in (Fault.SIDECAR, Fault.PROVIDER):
        rig.kill_providers(with_sidecar=fault is Fault.SIDECAR)
    for trap in traps.values():
        trap.release(ANSWERS.get(fault, Answer.REAL))
    if cuts:
        # The controller now has results that it cannot store.
        rig.await_complaints(set(traps), logged)
    if fault is Fault.API_AND_CONTROLLER:
        rig.controller.stop()
    rig.restore()


class Campaign:
    """Raises AssertionError at the first broken guarantee."""

    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self.random, self.tally = rig, Random(seed), Tally()
        self.subjects: list[Subject] = []
        self._deck: list[Fault] = []

    def deal(self) -> Fault:
        """From a deck, so that even a short run has every fault."""
        self._deck = self._deck or self.random.sample(list(Fault), len(Fault))
        return self._deck.pop()

    def round(self) -> None:
        fault, flights = self.deal(), list[Flight]()
        for _ in range(CHANGES_PER_FAULT):
            flights.append(self._take_off(fault, busy=[flight.subject for flight in flights]))
        print(f"{self.tally.faults.total() + 1}. {fault}: {'; '.join(map(str, flights))}", flush=True)
        for flight in flights:
            wait(f"the call to hold: {flight}", flight.trap.sprung.is_set)
        intents = {name: record["intent"]["action"] for name, record in self.rig.records().items() if record["intent"]}
        inject(self.rig, fault, {flight.subject.name: flight.trap for flight in flights})
        stopped = [flight.subject for flight in flights if come_to_rest(self.rig, flight.subject)]
        self._audit(stopped)
        for subject in stopped:
            excused = fault in MAY_LOSE_A_CREATE and intents.get(subject.name) == "Create"
            assert excused, f"{subject.name} needs a person for no good reason"
            self._play_the_person(subject)
        if stopped:
            self._audit()
        self.subjects = [subject for subject in self.subjects if not subject.deleted]
        self.tally.faults[fault] += 1
        self.tally.hits[fault] += len(flights)
        self.tally.applies[fault] += sum(flight.subject.name in intents for flight in flights)
        self.tally.stops[fault] += len(stopped)
        self.tally.changes.update(f"{flight.subject.kind.name}: {flight.change}" for flight in flights)

    def finish(self) -> None:
        """Deletes everything, and checks that nothing is left."""
        for subject in self.subjects:
            subject.edit(Change.DELETE)
            self.rig.submit(subject)
        for subject in self.subjects:
            come_to_rest(self.rig, subject, may_stop=False)
        self._audit()

    def _take_off(self, fault: Fault, busy: list[Subject]) -> Flight:
        idle = [subject for subject in self.subjects if subject not in busy]
        options = [(change, subject) for change in Change for subject in idle if self._suits(change, subject)]
        changes = list(dict.fromkeys(change for change, _ in options))
        change = self.random.choice(changes + [Change.CREATE] * (2 if len(self.subjects) < MAX_SUBJECTS else 0))
        if change is Change.CREATE:
            subject = Subject(self.random.choice([VPC, ROLE]))
            self.subjects.append(subject)
        else:
            subject = self.random.choice([subject for suited, subject in options if suited is change])
        point = change.pick_point(subject.kind, self.random)
        if fault is Fault.THROTTLED:
            # A throttled call is never carried out. One that fails may have been.
            point = Point(point.action, point.lag, forwarded=False)
        return Flight(subject, change, self.rig.begin(subject, change, point))

    @staticmethod
    def _suits(change: Change, subject: Subject) -> bool:
        # An imported object's first replacement takes an approval, fault or no fault.
        return change in (Change.UPDATE, Change.DELETE) or (change is not Change.CREATE and not subject.import_id)

    def _play_the_person(self, subject: Subject) -> None:
        """Does what the status says: looks for the object, then imports it or approves. Sometimes deletes first."""
        rig = self.rig
        if self.random.random() < 0.25:
            subject.deleted = True
            rig.submit(subject)
        approval = come_to_rest(rig, subject)
        assert approval, f"{subject.name} went on by itself after a lost create"
        if found := set(rig.remote()[subject.name]) - recorded_ids(rig.records()[subject.name]):
            subject.import_id = found.pop()
            rig.plane.patch(rig.namespace, subject.manifest, {"spec": {"import": {"id": subject.import_id}}})
            remedy = "import"
        else:
            rig.plane.annotate(rig.namespace, subject.manifest, "tfbridge.dev/approve", approval)
            remedy = "approve"
        come_to_rest(rig, subject, may_stop=False)
        self.tally.remedies[f"{remedy}{', while being deleted' if subject.deleted else ''}"] += 1

    def _audit(self, stopped: list[Subject] | None = None) -> None:
        found = violations(self.rig, self.subjects, [subject.name for subject in stopped or []])
        assert not found, "\n".join(found)
