"""The sidecar's gRPC API, called as a controller in another language would."""

import json
import signal
import socket
import stat

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from harness import (
    BIN,
    VERSIONS,
    Bridge,
    HeldCreate,
    condition,
    errors,
    manifest,
    provider,
    provider_config,
    secret,
    stubs,
    wait,
)
from harness.kube import private_key
from harness.process import run

pb, services = stubs.load("tfbridge/v1/bridge")
PROVIDERS = [provider("local"), provider("random"), provider("time"), provider("tls", dataSources=["tls_public_key"])]
CONFIGS = [provider_config(name) for name in ("local", "random", "time", "tls")]
SERVING, NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


def connect(bridge, *options):
    """A connection of its own: by default, gRPC shares one among channels."""
    return grpc.insecure_channel(bridge.address, [("grpc.use_local_subchannel_pool", 1), *options])


def client(bridge):
    return services.BridgeStub(connect(bridge))


def request(item, record=b"", related=()):
    related = [pb.RelatedObject(object=json.dumps(found)) for found in (*PROVIDERS, *CONFIGS, *related)]
    return pb.ResourceRequest(manifest=json.dumps(item), record=record, related=related)


def status(response):
    return json.loads(response.status)


def settle(api, call, item, record=b""):
    """The loop of docs/reference/sidecar.md. Returns every response and the last record."""
    responses = []
    while not responses or responses[-1].next == pb.NEXT_CONTINUE:
        assert len(responses) < 10
        responses.append(response := call(request(item, record)))
        if response.record_change != pb.RECORD_CHANGE_KEEP:
            record = response.record
        if response.operation:
            api.Acknowledge(pb.AcknowledgeRequest(operation=response.operation))
    return responses, record


def health(bridge, service=""):
    with connect(bridge) as channel:
        return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service)).status


def refusal(call, message):
    with pytest.raises(grpc.RpcError) as caught:
        call(message)
    return caught.value.code(), caught.value.details()


def announce(api, item):
    """Makes the first call of a change. Returns the second request, which carries it out."""
    intent = api.Apply(request(item))
    assert (intent.record_change, intent.next) == (pb.RECORD_CHANGE_WRITE, pb.NEXT_CONTINUE)
    return request(item, intent.record)


def start_create_and_leave(bridge):
    """Starts a held create and disconnects in the middle of it. Returns it, and the request to repeat."""
    create = HeldCreate(bridge.folder / "held")
    with connect(bridge) as channel:
        api = services.BridgeStub(channel)
        second = announce(api, create.item)
        call = api.Apply.future(second)
        create.wait_until_held()
        assert call.cancel()
    return create, second


def start_endless_sleep_and_leave(bridge):
    """The same with a create that ends only when the provider is asked to cancel it. Returns the request."""
    with connect(bridge) as channel:
        api = services.BridgeStub(channel)
        second = announce(api, manifest("time", "Sleep", "endless", {"createDuration": "1h"}))
        assert refusal(lambda message: api.Apply(message, timeout=2), second)[0] in (
            grpc.StatusCode.DEADLINE_EXCEEDED,
            grpc.StatusCode.CANCELLED,
        )
    return second


@pytest.fixture(scope="module")
def sidecar(binary):
    with Bridge() as bridge:
        bridge.start_sidecar("--log-format", "json", "--log-level", "trace")
        yield bridge


@pytest.fixture
def api(sidecar):
    return client(sidecar)


@pytest.fixture
def idle(binary):
    """A sidecar that has not been started."""
    with Bridge() as bridge:
        yield bridge


def test_list_providers(api):
    found = {(it.name, it.version): it.source for it in api.ListProviders(pb.ListProvidersRequest()).providers}
    assert found["random", VERSIONS["random"]].endswith("hashicorp/random")


def get_crds(api, item):
    first, *rest = api.GetCrds(pb.GetCrdsRequest(provider=json.dumps(item)))
    return first.binary.version, json.loads(first.problems), [json.loads(message.crd) for message in rest]


def test_get_crds_gives_what_the_command_prints_and_warns_of_an_idle_pattern(api, local):
    version, problems, crds = get_crds(api, provider("random", resources=["random_p*", "random_uid"]))
    assert version == VERSIONS["random"]
    assert [(it["severity"], it["field"]) for it in problems] == [("Warning", "spec.resources[1]")]
    assert crds == json.loads(local.call("crds", "random", "--resources", "random_p*", "-o", "json").stdout)["items"]
    assert len(crds) == 4


@pytest.mark.parametrize("item", [provider("random", "0.0.1"), provider("random", resorces=["*"])])
def test_get_crds_reports_a_bad_provider_as_problems(api, item):
    version, problems, crds = get_crds(api, item)
    assert (version, [it["severity"] for it in problems], crds) == ("", ["Error"], [])


def test_validate_reports_mistakes_in_the_status(api):
    response = api.Validate(request(manifest("random", "Pet", "typo", {"lenght": 2})))
    assert [(it["reason"], it["field"]) for it in errors(status(response))] == [
        ("UnknownField", "spec.forProvider.lenght")
    ]
    assert not errors(status(api.Validate(request(manifest("random", "Pet", "fine", {"length": 2})))))


def test_a_call_says_what_it_needs(api):
    response = api.Apply(pb.ResourceRequest(manifest=json.dumps(manifest("random", "Pet", "alone"))))
    assert ("tfbridge.dev", "Provider", "random") in [(it.group, it.kind, it.name) for it in response.needs]
    assert (response.record_change, condition(status(response), "Synced")[0]) == (pb.RECORD_CHANGE_KEEP, "False")


def test_plan_apply_and_delete_with_no_secret_in_a_status_or_the_log(api, sidecar):
    spec = {"writeSecret": {"name": "login", "keys": {"password": "self.result"}}}
    item = manifest("random", "Password", "login", {"length": 24, "special": False}, **spec)
    planned = api.Plan(request(item))
    assert status(planned)["plan"]["action"] == "Create"
    assert (planned.record_change, planned.record, planned.operation) == (pb.RECORD_CHANGE_KEEP, b"", "")

    applied, record = settle(api, api.Apply, item)
    assert [it.done for it in applied if it.done] == [pb.DONE_CREATED]
    assert (applied[-1].next, condition(status(applied[-1]), "Synced")) == (pb.NEXT_WAIT, ("True", "UpToDate"))
    assert applied[-1].wait_milliseconds > 0
    password = applied[-1].secret.values["password"]
    assert (applied[-1].secret.name, len(password)) == ("login", 24)
    assert status(api.Plan(request(item, record)))["plan"]["action"] == "None"

    deleted, _ = settle(api, api.Delete, item, record)
    assert (deleted[-1].next, deleted[-1].record_change) == (pb.NEXT_GONE, pb.RECORD_CHANGE_REMOVE)
    assert not any(password in it.status for it in applied + deleted)
    assert password not in sidecar.output()
    lines = [json.loads(line) for line in sidecar.output().splitlines()]
    assert any(line.get("name") == "login" and line.get("done") == "Created" for line in lines)


def test_import_returns_a_record_that_plan_drops(api):
    item = manifest("random", "Integer", "seven", {"min": 1, "max": 9}, import_={"id": "7,1,9"})
    assert api.Plan(request(item)).record == b""
    imported = api.Import(request(item))
    assert (imported.record_change, imported.done) == (pb.RECORD_CHANGE_WRITE, pb.DONE_IMPORTED)
    del item["spec"]["import"]
    assert status(api.Plan(request(item, imported.record)))["atProvider"]["result"] == 7
    assert refusal(api.Import, request(item)) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        "manifest: Import needs spec.import",
    )


def test_read_data_source(api):
    key = private_key()
    data = {"type": "tls_public_key", "expressions": {"privateKeyPem": "key.pem"}}
    item = manifest(
        "tls", "PrivateKey", "reader", inputs={"key": {"secret": {"name": "key"}}, "public": {"data": data}}
    )
    found = api.ReadDataSource(
        pb.ReadDataSourceRequest(request=request(item, related=[secret("key", pem=key)]), input="public")
    )
    assert json.loads(found.problems) == []
    assert json.loads(found.value)["publicKeyPem"].startswith("-----BEGIN PUBLIC KEY-----")
    assert {"privateKeyPem", ""} & set(found.secret_paths)
    missing = api.ReadDataSource(pb.ReadDataSourceRequest(request=request(item), input="other"))
    assert (missing.value, json.loads(missing.problems)[0]["severity"]) == ("", "Error")


def test_a_caller_that_leaves_mid_apply_gets_the_result_until_it_acknowledges(sidecar, api):
    create, second = start_create_and_leave(sidecar)
    joining = api.Apply.future(second)
    create.finish()
    joined, again = joining.result(), api.Apply(second)
    assert (joined.done, condition(status(joined), "Ready")[0]) == (pb.DONE_CREATED, "True")
    assert (again.operation, again.record) == (joined.operation, joined.record)
    for _ in range(2):
        api.Acknowledge(pb.AcknowledgeRequest(operation=joined.operation))
    # With the result forgotten, the old record shows a create that nobody can account for.
    assert api.Apply(second).done == pb.DONE_NOTHING


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({}, "manifest: not JSON"),
        ({"manifest": '{"password": hunter2}'}, "manifest: not JSON"),
        ({"manifest": '["hunter2"]'}, "manifest: expected an object with apiVersion"),
        ({"manifest": json.dumps(PROVIDERS[0]), "related": [{"object": "{}"}]}, "related[0].object: expected"),
    ],
)
def test_a_malformed_request_is_refused_without_being_quoted(sidecar, api, fields, complaint):
    code, details = refusal(api.Apply, pb.ResourceRequest(**fields))
    assert (code, details[: len(complaint)]) == (grpc.StatusCode.INVALID_ARGUMENT, complaint)
    assert "hunter2" not in details + sidecar.output()


def test_requests_may_be_large_up_to_a_limit(api):
    pet = manifest("random", "Pet", "large")
    assert not errors(status(api.Validate(request(pet, bytes(5 << 20)))))
    code, details = refusal(api.Validate, request(pet, bytes(64 << 20)))
    assert code == grpc.StatusCode.OUT_OF_RANGE
    assert "too large" in details and str(64 << 20) in details


@pytest.mark.parametrize("authority", ["localhost", "tmp%2Fbridge.sock", "/tmp/bridge.sock"])
def test_any_authority_will_do(sidecar, authority):
    with connect(sidecar, ("grpc.default_authority", authority)) as channel:
        for service in "", "tfbridge.v1.Bridge":
            check = health_pb2.HealthCheckRequest(service=service)
            assert health_pb2_grpc.HealthStub(channel).Check(check).status == SERVING


def test_reflection_serves_python_and_grpcurl(sidecar):
    listed = set(ProtoReflectionDescriptorDatabase(connect(sidecar)).get_services())
    assert {"tfbridge.v1.Bridge", "grpc.health.v1.Health"} <= listed
    grpcurl = BIN / "grpcurl", "-plaintext", sidecar.address
    assert "grpc.reflection.v1.ServerReflection" in run(*grpcurl, "list").stdout
    assert '"name": "random"' in run(*grpcurl, "tfbridge.v1.Bridge/ListProviders").stdout


def serve_fails(local, address):
    result = local.call("serve", "--listen", address)
    assert result.returncode == 1
    return result.stderr


def test_the_socket_is_for_owner_and_group_and_a_live_one_is_never_taken(sidecar, local):
    assert stat.S_IMODE(sidecar.socket.stat().st_mode) == 0o660
    assert "another process listens there" in serve_fails(local, sidecar.address)
    assert health(sidecar) == SERVING


def test_a_bad_address_is_explained_and_no_file_is_lost(local):
    file = local.write("notes.txt", "keep")
    assert "not a socket" in serve_fails(local, f"unix://{file}")
    assert file.read_text() == "keep"
    assert "unix:///" in serve_fails(local, str(local.folder / "bridge.sock"))
    assert "No such file" in serve_fails(local, f"unix://{local.folder}/missing/bridge.sock")
    assert "cannot name a socket" in serve_fails(local, f"unix://{local.folder}/{'x' * 120}")


def test_a_stale_socket_is_replaced_and_a_clean_stop_removes_it(idle):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(idle.socket))
    idle.start_sidecar()
    watch = health_pb2_grpc.HealthStub(connect(idle)).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == SERVING
    idle.sidecar.send_signal(signal.SIGTERM)
    assert next(watch).status == NOT_SERVING
    assert idle.sidecar.wait(timeout=30) == 0
    assert not idle.socket.exists()


def test_a_stopping_sidecar_finishes_its_change_and_waits_for_the_acknowledgement(idle):
    idle.start_sidecar()
    create, second = start_create_and_leave(idle)
    idle.sidecar.send_signal(signal.SIGTERM)
    wait("the sidecar to drain", lambda: health(idle) == NOT_SERVING)
    create.finish()
    api = client(idle)
    result = api.Apply(second)
    assert result.done == pb.DONE_CREATED
    assert api.Apply(second).record == result.record
    api.Acknowledge(pb.AcknowledgeRequest(operation=result.operation))
    assert idle.sidecar.wait(timeout=30) == 0


def test_a_result_that_nobody_collects_holds_the_sidecar_only_until_the_timeout(idle):
    idle.start_sidecar("--drain-timeout", "1s")
    create, _ = start_create_and_leave(idle)
    idle.sidecar.send_signal(signal.SIGTERM)
    wait("the sidecar to drain", lambda: health(idle) == NOT_SERVING)
    create.finish()
    assert idle.sidecar.wait(timeout=90) == 1
    assert "no caller has acknowledged" in idle.output()


def test_a_second_signal_interrupts_the_change_and_its_result_is_still_handed_over(idle):
    idle.start_sidecar()
    second = start_endless_sleep_and_leave(idle)
    idle.sidecar.send_signal(signal.SIGTERM)
    wait("the sidecar to drain", lambda: health(idle) == NOT_SERVING)
    idle.sidecar.send_signal(signal.SIGTERM)
    api = client(idle)
    result = api.Apply(second, timeout=30)
    assert (result.record_change, condition(status(result), "Synced")[0]) == (pb.RECORD_CHANGE_WRITE, "False")
    assert "cancel" in result.status.lower(), result.status
    api.Acknowledge(pb.AcknowledgeRequest(operation=result.operation))
    assert idle.sidecar.wait(timeout=30) == 0


def test_join_only_withdraws_a_change_that_has_not_started(api, sidecar):
    item = manifest("random", "Pet", "withdrawn")
    second = request(item, api.Apply(request(item)).record)
    second.join_only = True
    response = api.Apply(second)
    assert (response.record_change, response.done) == (pb.RECORD_CHANGE_REMOVE, pb.DONE_NOTHING)
    assert api.GetInstance(pb.GetInstanceRequest()).id == client(sidecar).GetInstance(pb.GetInstanceRequest()).id != ""
