"""compat diff: what changed between two versions, and what that would do to objects."""

import json
import platform
import select
import socket
import zipfile
from xml.etree import ElementTree

import msgpack
import pytest

from fake_provider import FakeProvider
from fake_provider.schema import COMMON, attribute, block
from harness import OLD_PLUGINS, PLUGINS, VERSIONS, Bridge, Local, manifest, provider, provider_config, secret

GOOGLE = "google", "3.90.0", VERSIONS["google"]
RANDOM = "random", "3.1.0", VERSIONS["random"]
FAKE = "fake", "1.0.0", "2.0.0"
CANARY = "canary-4f1d9b"


@pytest.fixture
def laptop(binary):
    with Local([*PLUGINS, *OLD_PLUGINS]) as runner:
        yield runner


@pytest.fixture
def fakes(binary, tmp_path):
    """Two versions of the fake, each with remote objects of its own, and a runner."""
    with (
        FakeProvider() as old,
        FakeProvider(version="2.0.0") as new,
        Local([old.plugins, new.plugins], tmp_path / "cache") as local,
    ):
        yield old, new, local


def share_remote(old, new, **seen):
    """The new version finds the same objects, and reads these fields of them differently."""
    for path in old.remote.iterdir():
        state = msgpack.unpackb(path.read_bytes()) | seen.get(path.name, {})
        (new.remote / path.name).write_bytes(msgpack.packb(state))


def diff(local, *words, code):
    result = local.call("compat", "diff", *words, "-o", "json")
    assert (result.returncode, bool(result.stdout)) == (code, True), result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert report["passed"] == (code == 0)
    return report


def changes(report, name):
    [subject] = [subject for subject in report["schemas"] if subject["name"] == name]
    return {(change["change"], change.get("field"), change["breaking"]) for change in subject["changes"]}


def objects(report):
    return {item["name"]: item for item in report["objects"]}


def verdicts(report):
    return {name: item["verdict"] for name, item in objects(report).items()}


def fields(item):
    return [found["field"] for found in item["changes"] + item["problems"]]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def reading(kind, name, group):
    return {"it": {"resource": {"apiVersion": f"{group}.tfbridge.dev/v1alpha1", "kind": kind, "name": name}}}


def test_four_major_versions_of_google_in_the_words_of_a_manifest(laptop):
    report = diff(laptop, *GOOGLE, code=1)
    assert changes(report, "ContainerCluster") >= {
        ("Removed", "spec.forProvider.enableBinaryAuthorization", True),
        ("Removed", "status.atProvider.instanceGroupUrls", True),
        ("BecameRequired", "spec.forProvider.clusterAutoscaling.resourceLimits[*].maximum", True),
        ("Added", "spec.forProvider.deletionProtection", False),
        ("SchemaVersion", None, False),
    }
    for name, change, field in [
        ("ProviderConfig", "BecameList", "spec.forProvider.batching"),
        ("ComposerEnvironment", "BecameObject", "spec.forProvider.config.nodeConfig.ipAllocationPolicy"),
        ("EventarcTrigger", "BecameReadOnly", "spec.forProvider.destination.cloudFunction"),
        ("SqlDatabaseInstance", "BecameSensitive", "status.atProvider.serverCaCert"),
        ("StorageBucket", "Retyped", "spec.forProvider.retentionPolicy.retentionPeriod"),
        ("google_storage_bucket", "Retyped", "result.retentionPolicy[*].retentionPeriod"),
        ("CloudiotDevice", "Removed", None),
        ("FilestoreInstance", "ImportFormat", "spec.import.id"),
    ]:
        assert (change, field, True) in changes(report, name), name
    # The newer version anchors these patterns, which is no change.
    assert "ImportFormat" not in {change for change, _, _ in changes(report, "ComputeDisk")}
    assert report["caveats"] == []
    found = [change for subject in report["schemas"] for change in subject["changes"]]
    assert "instanceName" in {change.get("suggestion") for change in found}
    assert report["summary"]["breaking"] == sum(change["breaking"] for change in found)
    assert "objects" not in report


def test_google_is_rehearsed_on_its_objects(laptop, gcp):
    def disk(name, **more):
        return manifest("google", "ComputeDisk", name, {"name": name, "zone": "us-east1-b", "size": 10} | more)

    def cluster(name, **more):
        return manifest("google", "ContainerCluster", name, {"name": name, "location": "us-east1"} | more)

    def reader(name, expression):
        inputs = reading("ContainerCluster", "shop", "google")
        return manifest("random", "Pet", name, inputs=inputs, expressions={'keepers["of"]': expression})

    stack = [
        provider(*GOOGLE[:2]),
        disk("plain"),
        disk("labelled", labels={"team": "core"}),
        cluster("shop", initialNodeCount=1),
        cluster("signed", initialNodeCount=1, enableBinaryAuthorization=False),
        reader("groups", "jsonencode(it.instanceGroupUrls)"),
        reader("named", "it.name"),
        manifest("random", "Pet", "stranger"),
    ]
    laptop.run("apply", [*stack, gcp.provider_config(GOOGLE[1])])
    assert laptop.last.returncode == 0, laptop.last.stderr
    writes, records = list(gcp.writes), files(laptop.state)

    report = diff(laptop, *GOOGLE, "stack.yaml", code=1)
    found = objects(report)
    assert (found["default"]["verdict"], found["plain"]["verdict"]) == ("invalid", "unjudged")
    assert fields(found["default"]) == ["spec.forProvider.containerBetaCustomEndpoint"]
    # Its own mistakes are known without a plan.
    assert (found["signed"]["verdict"], found["groups"]["verdict"]) == ("invalid", "invalid")
    assert fields(found["signed"]) == ["spec.forProvider.enableBinaryAuthorization"]
    assert "instanceGroupUrls" in found["groups"]["problems"][0]["message"]
    assert {it["name"] for it in report["schemas"] if it["inUse"]} == {
        "ProviderConfig",
        "ComputeDisk",
        "ContainerCluster",
    }

    disks = laptop.stack([*stack, gcp.provider_config()])
    report = diff(laptop, *GOOGLE, disks, "--resources", "google_compute_disk", code=0)
    assert verdicts(report) == {"labelled": "updated", "plain": "unchanged", "default": "unchanged"}
    assert fields(objects(report)["labelled"]) == ['status.atProvider.terraformLabels["team"]']
    assert report["summary"]["breaking"] > 0

    # The old version lacks this setting, and is not run with only the others.
    rewritten = laptop.stack([*stack, gcp.provider_config(addTerraformAttributionLabel=False)])
    plain = objects(diff(laptop, *GOOGLE, rewritten, "--resources", "google_compute_disk", code=0))["plain"]
    assert (plain["verdict"], plain["before"]) == ("unchanged", {"reason": "ProviderUnavailable", "action": None})
    assert (gcp.writes, files(laptop.state)) == (writes, records)


def test_random_goes_up_but_not_down(laptop):
    report = diff(laptop, *RANDOM, code=0)
    assert changes(report, "Password") >= {
        ("Deprecated", "spec.forProvider.number", False),
        ("SchemaVersion", None, False),
    }
    down = "random", RANDOM[2], RANDOM[1]
    report = diff(laptop, *down, "--resources", "random_pass*,random_bytes", code=1)
    ephemeral = "random_bytes", "random_password"
    assert [subject["name"] for subject in report["schemas"]] == ["Bytes", "Password", *ephemeral]
    assert ("SchemaVersion", None, True) in changes(report, "Password")

    stack = [manifest("random", "Password", "login", {"length": 20, "number": True}), manifest("random", "Pet", "pet")]
    laptop.run("apply", [provider(*RANDOM[:2]), *stack])
    before = files(laptop.folder)
    result = laptop.call("compat", "diff", *RANDOM, "-", input=(laptop.folder / "stack.yaml").read_text())
    assert (result.returncode, files(laptop.folder)) == (0, before), result.stderr
    assert "warning: <stdin>:4: spec.forProvider.number" in result.stdout
    assert result.stdout.endswith("This breaks no object: 2 unchanged.\n")

    laptop.run("apply", stack)
    found = objects(diff(laptop, *down, "stack.yaml", code=1))
    assert (found["login"]["verdict"], found["login"]["after"]["reason"]) == ("invalid", "ProviderTooOld")
    assert found["pet"]["verdict"] == "unchanged"


def test_terraform_files_are_rehearsed_past_their_version_constraint(laptop):
    pin = 'terraform {\n required_providers {\n random = { source = "hashicorp/random", version = "3.1.0" }\n}\n}\n'
    laptop.write(
        "tf/main.tf", pin + 'variable "n" {}\nresource "random_string" "a" {\n length = var.n\n number = true\n}'
    )
    command = *RANDOM, "tf", "--var", "n=8"
    assert "None of the resources exists" in laptop.call("compat", "diff", *command).stdout
    assert laptop.call("apply", "tf", "--var", "n=8", "--yes").returncode == 0
    [item] = diff(laptop, *command, code=0)["objects"]
    assert (item["verdict"], fields(item)) == ("unchanged", ["spec.forProvider.number"])


def test_what_would_pass_any_upgrade_is_refused(laptop):
    for words, complaint in [
        ([*RANDOM, "--resources", "random_pasword"], "did you mean random_password?"),
        (["random", "", "3.1.0"], "a version is empty"),
        (["random", "3.1.0", "99.0.0", "--offline"], "no binary of provider random 99.0.0"),
        (["hashicorp/random", *RANDOM[1:]], "--source"),
        ([*RANDOM, laptop.stack([secret("only", key="x")])], "nothing to rehearse"),
        ([*RANDOM, "absent.yaml"], "absent.yaml: cannot read"),
        ([*RANDOM, "--context", "prod"], "need --cluster"),
    ]:
        result = laptop.call("compat", "diff", *words)
        assert (result.returncode, result.stdout, complaint in result.stderr) == (1, "", True), result.stderr


def thing(key, /, spec=None, **more):
    return manifest("fake", "Thing", key, {"name": key, "value": "v", "secret": CANARY} | more, **(spec or {}))


def test_only_what_the_upgrade_brings_is_blamed_on_it(binary):
    with FakeProvider() as old, FakeProvider(version="2.0.0") as new, Local([old.plugins, new.plugins]) as local:
        follows = {"inputs": reading("Thing", "moved", "fake"), "expressions": {"value": "it.id"}}
        calm = [provider(*FAKE[:2]), thing("same"), thing("edited")]
        names = ["edited", "both", "moved", "lost", "typo", "cut-off", "paused", "left"]
        made = {name: thing(name) for name in names} | {"reader": thing("reader", follows, value=None)}
        local.run("apply", [*calm[:2], *made.values()])
        share_remote(old, new, both={"secret": f"{CANARY}-2"}, moved={"name": "elsewhere"})
        (new.remote / "lost").unlink()
        made |= {name: thing(name, value="w") for name in ("edited", "both")}
        made["typo"] = thing("typo", vaule="v")
        made["cut-off"] = thing("cut-off", {"providerConfigRef": {"name": "far"}})
        made["paused"]["metadata"]["annotations"] = {"tfbridge.dev/paused": "true"}
        made["waiting"] = thing("waiting", {"inputs": {"it": {"secret": {"name": "absent"}}}})
        made["left"] = provider_config("fake", {"faults": {"read": "quote"}}, "far")
        stack = local.stack([*calm[:2], *made.values()])
        applies, records = len(old.calls("apply")), files(local.state)

        report = diff(local, *FAKE, stack, code=1)
        assert verdicts(report) == {
            "same": "unchanged",
            "far": "unchanged",
            "left": "withoutManifest",
            "edited": "alreadyPending",
            "typo": "alreadyInvalid",
            "both": "updated",
            "reader": "updated",
            "moved": "replaced",
            "lost": "replaced",
            "cut-off": "unjudged",
            "paused": "unjudged",
            "waiting": "unjudged",
        }
        found = objects(report)
        assert (fields(found["both"]), found["both"]["pending"]) == (
            ["spec.forProvider.secret"],
            ["spec.forProvider.value"],
        )
        assert (fields(found["moved"]), report["summary"]["objects"]["unjudged"]) == (["spec.forProvider.name"], 3)
        assert "Secret/absent" in found["waiting"]["message"]

        shown = {form: local.call("compat", "diff", *FAKE, stack, "-o", form) for form in ("text", "junit", "markdown")}
        assert CANARY not in json.dumps(report) + "".join(it.stdout + it.stderr for it in shown.values())
        assert 'spec.forProvider.name: "elsewhere" -> "moved", forces replacement' in shown["markdown"].stdout
        assert "With 1.0.0 the plan is already Update: spec.forProvider.value" in shown["text"].stdout
        assert len(ElementTree.fromstring(shown["junit"].stdout).findall(".//failure")) == 5
        assert (len(old.calls("apply")), new.calls("apply"), files(local.state)) == (applies, [], records)

        new.fail(plan="quote")
        report = diff(local, *FAKE, local.stack(calm), code=1)
        assert (verdicts(report)["same"], CANARY in json.dumps(report)) == ("invalid", False)


def test_a_kind_that_is_renamed_or_unreadable_breaks_and_no_server_is_reached(fakes):
    old, new, local = fakes
    plain = {"attributes": COMMON}
    old.add_types(fake_ro_le=plain, fake_broken=plain)
    new.add_types(fake_ro_le=plain, fake_role=plain)
    with socket.create_server(("127.0.0.1", 0)) as server:
        old.aim(server)
        old.fail(**dict.fromkeys(["schemas", "configure", "import", "read"], "dial"))
        new.fail(schemas="garbage")
        report = diff(local, *FAKE, code=1)
        assert old.calls("dial")
        assert select.select([server], [], [], 0)[0] == []
    assert changes(report, "RoLe") == {("Renamed", None, True)}
    assert changes(report, "Broken") == {("Unreadable", None, True)}


@pytest.mark.parametrize(
    ("sort", "type_name", "field", "call"),
    [("data", "fake_echo", "value", "read_data"), ("ephemeral", "fake_ticket", "token", "open")],
)
def test_readers_of_a_providers_inputs_are_rehearsed(fakes, sort, type_name, field, call):
    old, new, local = fakes
    inputs = {"it": {sort: {"type": type_name, "arguments": {"name": "echo"}}}}
    local.run(
        "apply",
        [
            provider(*FAKE[:2]),
            thing("reader", {"inputs": inputs, "expressions": {field: "it.id"}}, value=None),
            thing("other"),
        ],
    )
    share_remote(old, new)
    command = *FAKE, "stack.yaml", "--resources", type_name
    assert verdicts(diff(local, *command, code=0)) == {"reader": "unchanged"}
    assert len(new.calls("closed")) == len(new.calls("opened"))
    new.fail(**{call: "error"})
    [item] = diff(local, *command, code=1)["objects"]
    assert (item["before"]["action"], "fake failure" in json.dumps(item)) == ("None", True)


def test_a_lost_object_is_found_out_although_the_old_version_cannot_plan(fakes):
    old, _, local = fakes
    local.run("apply", [provider(*FAKE[:2]), thing("lost")])
    old.fail(configure="error", validate="error")
    [item] = diff(local, *FAKE, "stack.yaml", code=1)["objects"]
    assert (item["verdict"], item["before"]["reason"]) == ("replaced", "InvalidSpec")


def test_what_only_the_old_version_hides_stays_hidden(fakes):
    old, new, local = fakes
    old.add_types(fake_box={"attributes": [*COMMON, attribute("secret", optional=True, sensitive=True)]})
    new.add_types(fake_box={"attributes": [*COMMON, attribute("secret")]})
    local.run("apply", [provider(*FAKE[:2]), manifest("fake", "Box", "a", {"name": "a", "secret": CANARY})])
    share_remote(old, new, a={"secret": f"{CANARY}-2"})
    for faults, code, said in [({}, 0, "spec.forProvider.secret"), ({"plan": "quote"}, 1, "withheld")]:
        new.fail(**faults)
        for form in ("text", "json"):
            done = local.call("compat", "diff", *FAKE, "stack.yaml", "-o", form)
            assert (done.returncode, said in done.stdout, CANARY in done.stdout + done.stderr) == (code, True, False)


def test_each_version_reads_terraform_files_for_itself(fakes):
    old, new, local = fakes
    rule = block("rule", "list", [attribute("text")])
    old.add_types(fake_box={"attributes": [*COMMON, attribute("was")], "block_types": [rule | {"max_items": 1}]})
    new.add_types(fake_box={"attributes": [*COMMON, attribute("now")], "block_types": [rule]})
    pin = 'terraform {\n required_providers {\n fake = { version = "1.0.0" }\n}\n}\n'
    box = pin + 'resource "fake_box" "a" {\n name = "a"\n rule {\n text = "x"\n}\n}\n'
    local.write("tf/main.tf", box)
    assert local.call("apply", "tf", "--yes").returncode == 0
    state = msgpack.unpackb((old.remote / "a").read_bytes())
    state["now"] = state.pop("was")
    (new.remote / "a").write_bytes(msgpack.packb(state))
    assert verdicts(diff(local, *FAKE, "tf", code=0)) == {"a": "unchanged"}

    local.write("tf/main.tf", box + 'output "o" {\n value = fake_box.a.was\n}')
    [error] = diff(local, *FAKE, "tf", code=1)["fileErrors"]
    assert ("main.tf:13" in error, "was" in error) == (True, True)
    assert "x Terraform files: invalid with 2.0.0" in local.call("compat", "diff", *FAKE, "tf").stdout

    local.write("tf/main.tf", box + 'output "o" {\n value = fake_box.a.now\n}')
    assert verdicts(diff(local, *FAKE, "tf", code=0)) == {"a": "unchanged"}


def test_a_fetched_version_is_neither_locked_nor_taken_up(binary, tmp_path):
    with FakeProvider() as old, FakeProvider(version="2.0.0") as new, Local([old.plugins], tmp_path / "cache") as local:
        machine = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        folder = tmp_path / "mirror/registry.opentofu.org/hashicorp/fake"
        folder.mkdir(parents=True)
        with zipfile.ZipFile(folder / f"terraform-provider-fake_2.0.0_linux_{machine}.zip", "w") as package:
            package.write(new.binary, new.binary.name)
        assert diff(local, *FAKE, "--mirror", tmp_path / "mirror", code=0)["new"] == "2.0.0"
        assert files(local.folder) == {}
        listed = local.call("provider", "list").stdout
        assert ("1.0.0" in listed, "2.0.0" in listed) == (True, False)


def test_a_cluster_is_rehearsed_without_files_and_left_as_it_was(laptop, plane, namespace):
    other = plane.namespace()
    login = manifest("random", "Password", "login", {"length": 20, "number": True}, writeSecret={"name": "login"})
    inputs = {"it": {"secret": {"name": "login"}}}
    reader = manifest("random", "Pet", "reader", inputs=inputs, expressions={'keepers["of"]': "it.result"})
    pet, left = manifest("random", "Pet", "pet"), manifest("random", "Pet", "left")
    with Bridge(plane, [*PLUGINS, *OLD_PLUGINS], state_namespace=plane.namespace()) as bridge:
        bridge.start("--watch-namespace", namespace, "--watch-namespace", other)
        plane.install(provider(*RANDOM[:2], resources=["random_pet", "random_password"]), "Pet", "Password")
        for place, item in [(namespace, login), (namespace, reader), (namespace, left), (other, pet)]:
            plane.apply(place, item)
            plane.settled(place, item)
    plane.patch(namespace, left, {"metadata": {"finalizers": None}})
    plane.delete(namespace, left)

    def stored():
        kinds = [("v1", "Secret"), ("v1", "Event"), (pet["apiVersion"], "Pet"), (pet["apiVersion"], "Password")]
        places = namespace, other, bridge.state_namespace
        return [plane.get(None, provider("random")), *(plane.items(place, *kind) for place in places for kind in kinds)]

    before = stored()
    command = *RANDOM, "--cluster", "--kubeconfig", plane.kubeconfig, "--state-namespace", bridge.state_namespace
    # Other tests leave objects on this API server, so the exit status of a whole cluster is not ours to know.
    everywhere = json.loads(laptop.call("compat", "diff", *command, "-o", "json").stdout)["objects"]
    assert {it["name"]: it["verdict"] for it in everywhere if it.get("namespace") in (namespace, other)} == {
        "login": "unchanged",
        "reader": "unchanged",
        "pet": "unchanged",
        "left": "withoutManifest",
    }
    longer = laptop.stack([manifest("random", "Password", "login", {"length": 30}, writeSecret={"name": "login"})])
    report = diff(laptop, *command, longer, "-n", namespace, code=0)
    assert verdicts(report) == {"login": "alreadyPending", "reader": "alreadyPending", "left": "withoutManifest"}
    assert (stored(), laptop.state.exists()) == (before, False)
