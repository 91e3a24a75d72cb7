"""Nothing is lost or made twice: a short run of the fault harness, and the failures that it does not draw."""

import signal

import pytest

from faults.audit import come_to_rest, recorded_ids, violations
from faults.campaign import Campaign, Fault
from faults.cloud import Answer, Point
from faults.rig import ACCESS_KEY, Rig
from faults.rollout import FAULTS_IN_A_ROLLOUT, Rollout
from faults.subjects import ROLE, VPC, Change, Subject
from harness import condition, wait


@pytest.fixture(scope="module")
def rig(binary, plane):
    with Rig(plane) as running:
        yield running


@pytest.fixture
def subjects(rig):
    """A VPC and a role, not yet made. Afterwards they must be whole, and then leave nothing behind."""
    pair = [Subject(VPC), Subject(ROLE)]
    yield pair
    rig.cloud.refused_keys.clear()
    settle(rig, pair)
    change(rig, [subject for subject in pair if not subject.deleted], Change.DELETE)
    settle(rig, pair)


def change(rig, subjects, how):
    for subject in subjects:
        subject.edit(how)
        rig.submit(subject)


def settle(rig, subjects):
    for subject in subjects:
        assert come_to_rest(rig, subject) is None
    assert violations(rig, subjects) == []


def hold_creates(rig, subjects):
    """Returns once the cloud has made the objects, and the provider has not heard so."""
    traps = [rig.begin(subject, Change.CREATE, Point(subject.kind.create)) for subject in subjects]
    wait("the creates to be held", lambda: all(trap.sprung.is_set() for trap in traps))
    return traps


def release(traps, answer=Answer.REAL):
    for trap in traps:
        trap.release(answer)


def calls(rig, subjects, which):
    return [rig.cloud.calls.count((subject.name, getattr(subject.kind, which))) for subject in subjects]


def test_a_seeded_run_of_every_fault(rig):
    campaign = Campaign(rig, seed=1)
    for _ in Fault:
        campaign.round()
    campaign.finish()
    assert set(campaign.tally.faults) == set(Fault)
    assert {remedy.split(",")[0] for remedy in campaign.tally.remedies} == {"import", "approve"}


def test_an_instance_survives_a_fault_at_each_change_of_a_rollout(rig):
    campaign = Campaign(rig, seed=1)
    Rollout(campaign).run()
    assert set(campaign.tally.faults) == set(Fault) and campaign.tally.faults.total() == FAULTS_IN_A_ROLLOUT


def test_the_count_notices_a_lost_record_and_the_duplicate_that_follows(rig):
    vpc = Subject(VPC)
    change(rig, [vpc], Change.CREATE)
    settle(rig, [vpc])
    [first] = rig.remote()[vpc.name]
    rig.plane.delete(rig.state_namespace, rig.record_secrets()[vpc.name])
    change(rig, [vpc], Change.UPDATE)
    assert rig.plane.settled(rig.namespace, vpc.manifest, "InvalidRecord")["status"]["id"] == first
    assert list(rig.remote()[vpc.name]) == [first]

    def forgotten():
        """With the status gone too, nothing tells of the first object."""
        path = f"{rig.plane.path(rig.namespace, vpc.manifest)}/status"
        if rig.plane.get(rig.namespace, vpc.manifest)["status"].get("id") == first:
            rig.plane.request("PATCH", path, {"status": None}, "application/merge-patch+json")
        return len(rig.remote()[vpc.name]) == 2

    wait("the duplicate", forgotten)
    come_to_rest(rig, vpc)
    duplicate, unrecorded = violations(rig, [vpc])
    assert "duplicate" in duplicate and f"no record of ['{first}']" in unrecorded

    change(rig, [vpc], Change.DELETE)
    come_to_rest(rig, vpc)
    assert violations(rig, [vpc]) == [unrecorded]
    rig.ec2.delete_vpc(VpcId=first)


def test_the_count_notices_an_object_that_differs_or_is_gone(rig):
    vpc = Subject(VPC)
    change(rig, [vpc], Change.CREATE)
    settle(rig, [vpc])
    rig.controller.stop()
    vpc.edit(Change.UPDATE)
    assert violations(rig, [vpc]) == [f"{vpc.name}: no remote object is at revision 2"]
    [made] = rig.remote()[vpc.name]
    rig.ec2.delete_vpc(VpcId=made)
    assert f"{vpc.name}: no remote object for the record of ['{made}']" in violations(rig, [vpc])
    change(rig, [vpc], Change.DELETE)
    settle(rig, [vpc])


@pytest.mark.parametrize(
    "answer", [Answer.FAILED, Answer.BAD_GATEWAY, Answer.GATEWAY_TIMEOUT], ids=["500", "502", "504"]
)
def test_a_create_that_the_cloud_carries_out_and_reports_as_failed_is_not_repeated(rig, subjects, answer):
    release(hold_creates(rig, subjects), answer)
    for subject in subjects:
        assert come_to_rest(rig, subject)
    assert calls(rig, subjects, "create") == [1, 1]
    for subject in subjects:
        [subject.import_id] = rig.remote()[subject.name]
        rig.submit(subject)


@pytest.mark.parametrize("repeater", ["a person", "the SDK"])
def test_a_lost_create_that_another_repeats_makes_a_second_object(rig, request, repeater):
    vpc = Subject(VPC)
    request.addfinalizer(lambda: rig.use_key(ACCESS_KEY))
    rig.use_key(ACCESS_KEY, attempts=2 if repeater == "the SDK" else 1)
    traps = hold_creates(rig, [vpc])
    [first] = rig.remote()[vpc.name]
    release(traps, Answer.NONE)
    if repeater == "a person":
        rig.plane.annotate(rig.namespace, vpc.manifest, "tfbridge.dev/approve", come_to_rest(rig, vpc))
    second = rig.plane.settled(rig.namespace, vpc.manifest)["status"]["id"]
    assert sorted(rig.remote()[vpc.name]) == sorted([first, second])
    rig.ec2.delete_vpc(VpcId=first)
    change(rig, [vpc], Change.DELETE)
    settle(rig, [vpc])


def test_a_result_is_lost_if_the_pod_stops_while_the_api_server_is_away(rig, subjects):
    traps, logged = hold_creates(rig, subjects), rig.controller.log.stat().st_size
    rig.cable.cut()
    release(traps)
    rig.await_complaints({subject.name for subject in subjects}, logged)
    rig.controller.stop()
    rig.kill_providers(with_sidecar=True)
    for subject in subjects:
        assert come_to_rest(rig, subject)
        [subject.import_id] = rig.remote()[subject.name]
        rig.submit(subject)
    assert calls(rig, subjects, "create") == [1, 1]


@pytest.mark.parametrize("carried_out", [True, False], ids=["carried out", "not carried out"])
@pytest.mark.parametrize("fault", [Fault.LOST, Fault.SIDECAR], ids=["no reply", "killed sidecar"])
@pytest.mark.parametrize("how", [Change.UPDATE, Change.DELETE])
def test_a_lost_update_or_deletion_needs_nobody_and_is_repeated_only_if_it_must_be(
    rig, subjects, how, fault, carried_out
):
    change(rig, subjects, Change.CREATE)
    settle(rig, subjects)
    traps = [rig.begin(it, how, Point(getattr(it.kind, how), forwarded=carried_out)) for it in subjects]
    wait("the changes to be held", lambda: all(trap.sprung.is_set() for trap in traps))
    assert [rig.records()[subject.name]["intent"]["action"] for subject in subjects] == [how.title()] * 2
    if fault is Fault.SIDECAR:
        rig.kill_providers(with_sidecar=True)
    release(traps, Answer.NONE)
    settle(rig, subjects)
    assert calls(rig, subjects, how) == [1 if carried_out else 2] * 2
    assert calls(rig, subjects, "create") == [1, 1]


def test_credentials_that_expire_during_a_create_lose_nothing(rig, subjects):
    traps = hold_creates(rig, subjects)
    rig.cloud.refused_keys[ACCESS_KEY] = Answer.EXPIRED
    release(traps)
    for subject in subjects:
        rig.plane.settled(rig.namespace, subject.manifest, "ReadFailed")
        record = rig.records()[subject.name]
        assert record["current"]["tainted"] and recorded_ids(record) == set(rig.remote()[subject.name])

    rig.use_key("renewed")
    settle(rig, subjects)
    assert calls(rig, subjects, "delete") == [1, 1]
    rig.cloud.refused_keys.clear()
    rig.use_key(ACCESS_KEY)


def test_an_authentication_error_never_means_gone(rig, subjects):
    change(rig, subjects, Change.CREATE)
    settle(rig, subjects)
    made = {subject.name: set(rig.remote()[subject.name]) for subject in subjects}
    for answer, how, code in [
        (Answer.UNAUTHENTICATED, Change.UPDATE, "StatusCode: 401"),
        (Answer.DENIED, Change.UPDATE, "StatusCode: 403"),
        (Answer.EXPIRED, Change.DELETE, "Expired"),
    ]:
        rig.cloud.refused_keys[ACCESS_KEY] = answer
        change(rig, subjects, how)
        for subject in subjects:
            found = rig.plane.settled(rig.namespace, subject.manifest, "ReadFailed")
            assert code in str(found["status"]["problems"])
            assert "tfbridge.dev/remote-object" in found["metadata"]["finalizers"]
            assert recorded_ids(rig.records()[subject.name]) == made[subject.name]
    assert calls(rig, subjects, "create") == [1, 1]


def test_an_object_deleted_while_the_controller_is_down_is_deleted_afterwards(rig, subjects):
    resting, creating = subjects
    change(rig, [resting], Change.CREATE)
    settle(rig, [resting])
    traps = hold_creates(rig, [creating])
    rig.controller.stop()
    change(rig, subjects, Change.DELETE)
    release(traps)
    assert all(rig.plane.get(rig.namespace, subject.manifest) and rig.remote()[subject.name] for subject in subjects)
    settle(rig, subjects)
    assert calls(rig, subjects, "delete") == [1, 1]


def test_a_result_whose_record_write_is_refused_is_stored_later(rig, subjects):
    traps, logged = hold_creates(rig, subjects), rig.controller.log.stat().st_size
    for record in rig.record_secrets().values():
        # A new resourceVersion fails the compare-and-swap.
        rig.plane.annotate(rig.state_namespace, record, "example.com/touched", "yes")
    release(traps)
    rig.await_complaints({subject.name for subject in subjects}, logged)
    settle(rig, subjects)
    assert calls(rig, subjects, "create") == [1, 1]


def test_sigterm_to_both_containers_drains_running_creates(rig, subjects):
    traps = hold_creates(rig, subjects)
    rig.sidecar.send_signal(signal.SIGTERM)
    rig.controller.send_signal(signal.SIGTERM)
    wait("the drain to begin", lambda: "draining" in rig.sidecar.output() and "stopping" in rig.controller.output())
    release(traps)
    assert [container.wait(timeout=90) for container in (rig.controller, rig.sidecar)] == [0, 0]
    assert violations(rig, subjects) == []
    for subject in subjects:
        assert condition(rig.plane.get(rig.namespace, subject.manifest)["status"], "Ready")[0] == "True"
