"""`compat check`: every type of the real providers, flawed schemas, and probes that reach nothing."""

import ctypes
import errno
import json
import platform
import select
import socket
import struct
from xml.etree import ElementTree

import pytest
import yaml

from fake_provider import FakeProvider
from fake_provider.schema import COMMON, attribute, block
from harness import OLD_PLUGINS, PLUGINS, Local, provider_binary

PLAIN = {"attributes": COMMON}
SLASHES = "/" * 12
EXPECTS = "say:unexpected format for ID, expected TEAM/NAME"


@pytest.fixture
def runner(binary, fake):
    with Local([fake.plugins], cache=fake.folder / "cache") as local:
        yield local


def check(local, *words, status=0, **options):
    """The JSON report, with its items by type as `types`."""
    done = local.call("compat", "check", *words, "-o", "json", **options)
    assert done.returncode == status, done.stderr + done.stdout[-2000:]
    report = json.loads(done.stdout)
    return report | {"types": {item["type"]: item for item in report["items"]}}


def refusal(local, *words, **options):
    done = local.call("compat", "check", *words, **options)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


@pytest.mark.parametrize(
    ("name", "types", "importable", "known", "example", "stated"),
    [
        ("google", 1242, 1210, 1150, "google_container_node_pool", "{project}/{location}/{cluster}/{name}"),
        # This type states its format only in the read after the import.
        ("aws", 1659, 1570, 700, "aws_accessanalyzer_archive_rule", "{analyzer_name}/{rule_name}"),
    ],
)
def test_every_type_of_a_large_provider_passes(local, name, types, importable, known, example, stated):
    report = check(local, name)
    summary = report["summary"]
    assert (summary["types"], summary["passed"], report["probing"]) == (types, types, {"state": "Full"})
    assert summary["importable"] >= importable
    assert summary["importFormatKnown"] >= known
    found = report["types"][example]["import"]
    assert stated in found["formats"]
    assert "stated" in found["sources"]


@pytest.mark.parametrize(
    ("words", "protocol", "types", "importable"),
    [
        (["kubernetes"], 6, 81, 74),
        (["postgresql"], 5, 15, 12),
        (["random"], 5, 10, 8),
        (["tls"], 5, 4, 0),
        (["local"], 5, 2, 0),
        (["time"], 5, 4, 4),
        (["google", "--version", "3.90.0", "--resources", "google_pubsub_topic,google_container_node_pool"], 5, 2, 2),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_other_providers_pass(binary, words, protocol, types, importable):
    with Local([*PLUGINS, *OLD_PLUGINS]) as local:
        report = check(local, *words)
    summary = report["summary"]
    assert (summary["types"], summary["passed"], summary["importable"]) == (types, types, importable)
    assert (report["provider"]["protocol"], report["probing"]["state"]) == (protocol, "Full")


def test_flawed_types_fail_alone_in_every_format(fake, runner):
    fake.add_types(
        fake_twins={"attributes": [*COMMON, attribute("rule")], "block_types": [block("rule", "list", [])]},
        fake_bounds=PLAIN | {"block_types": [block("rule", "list", []) | {"min_items": 3, "max_items": 2}]},
        fake_th_ing={"attributes": [*COMMON, attribute("ip_4"), attribute("ip4")]},
        **{"fake_<a&b>": PLAIN},
    )
    fake.fail(schemas="garbage")
    report = check(runner, "fake", status=1)
    failed = {name: item["problems"][0]["check"] for name, item in report["types"].items() if not item["passed"]}
    assert failed == {"fake_twins": "Names", "fake_bounds": "RoundTrip", "fake_<a&b>": "Names", "fake_broken": "Schema"}
    assert (report["summary"]["types"], report["summary"]["passed"]) == (7, 3)
    assert report["types"]["fake_th_ing"]["notes"] == [
        "its kind is ThIngResource, because ThIng is taken or too long",
        "ip_4 keeps its name, because two fields would be ip4",
    ]

    junit = ElementTree.fromstring(runner.call("compat", "check", "fake", "-o", "junit").stdout)
    assert {case.get("name") for case in junit.findall(".//testcase[failure]")} == set(failed)
    for output in ("text", "markdown"):
        done = runner.call("compat", "check", "fake", "-o", output)
        assert done.returncode == 1
        assert "3 of 7 types pass" in done.stdout
        assert "rule: two fields, rule and rule, have this name" in done.stdout
    assert check(runner, "fake", "--resources", "fake_nesting", "--seed", "7")["summary"]["passed"] == 1


def test_a_panic_or_a_hang_costs_only_its_probe(fake, runner):
    bystanders = [f"fake_calm{number}" for number in range(40)]
    fake.add_types(**dict.fromkeys([*bystanders, "fake_panics", "fake_hangs", "fake_late", "fake_never"], PLAIN))
    faults = {
        "import": EXPECTS,
        "import:fake_panics": "panic",
        f"import:fake_hangs:{SLASHES}": "stuck",
        "import:fake_late": "json",
        "read:fake_late": "say:id must be of the form <role name>:<policy name>",
        "import:fake_never": "say:resource fake_never doesn't support import",
    }
    fake.fail(**faults)
    types = check(runner, "fake")["types"]
    outcomes = {name: (item["import"]["importable"], item["import"]["formats"]) for name, item in types.items()}
    assert outcomes == dict.fromkeys(types, (True, ["{team}/{name}"])) | {
        "fake_panics": (None, []),
        "fake_late": (True, ["{role_name}:{policy_name}"]),
        "fake_never": (False, []),
    }
    notes = {name: item["notes"] for name, item in types.items() if item["notes"]}
    assert notes.pop("fake_hangs") == [f'importing "{SLASHES}": no answer in 10s']
    assert "panic: fake trouble" in notes.pop("fake_panics")[0]
    assert (notes, fake.running()) == ({}, set())


def test_a_probed_provider_reaches_no_server_and_sees_no_credentials(fake, runner):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(str(fake.folder / "stream"), family=socket.AF_UNIX) as unix,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix_datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        unix_datagrams.bind(str(fake.folder / "datagrams"))
        servers = [tcp, udp, unix, unix_datagrams]
        fake.aim(*servers)
        fake.fail(**dict.fromkeys(["schemas", "configure", "import", "read"], "dial"))
        runner.env = {"FAKE_TOKEN": "canary", "HTTPS_PROXY": "http://canary@127.0.0.1:1", "HOME": str(runner.folder)}
        assert check(runner, "fake")["summary"]["importable"] == 2
        assert all(fake.calls(call) for call in ("schemas", "configure", "import", "read"))
        assert {dial["errno"] for dial in fake.calls("dial")} == {errno.ENETUNREACH}
        assert select.select(servers, [], [], 0)[0] == []
        for start in fake.calls("start"):
            assert "canary" not in json.dumps(start)
            assert start["cwd"] == start["env"]["HOME"] != str(runner.folder)

        # The same provider does reach them all when it is not sealed.
        with Local([fake.plugins], cache=fake.folder / "other cache") as other:
            assert other.call("crds", "fake").returncode == 0
        assert select.select(servers, [], [], 0)[0] == servers


def without_seccomp():
    """Makes the seccomp call fail for the child, as on a kernel that lacks it."""
    call = {"x86_64": 317, "aarch64": 277}[platform.machine()]
    load_call, if_equal, finish, fail, allow = 0x20, 0x15, 0x06, 0x50000 | errno.ENOSYS, 0x7FFF0000
    steps = [(load_call, 0, 0, 0), (if_equal, 0, 1, call), (finish, 0, 0, fail), (finish, 0, 0, allow)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, set_seccomp, prctl = 38, 22, ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(program))) == 0


def test_without_isolation_nothing_is_probed_and_the_report_says_so(fake, runner):
    report = check(runner, "fake", preexec_fn=without_seccomp)
    assert report["probing"]["state"] == "Skipped"
    assert report["summary"] == {"types": 2, "passed": 2, "importable": 0, "importFormatKnown": 1}
    assert report["types"]["fake_thing"]["import"]["importable"] is None
    assert "Imports were not probed" in runner.call("compat", "check", "fake", preexec_fn=without_seccomp).stdout
    assert "not probed" in refusal(runner, "fake", "--write-formats", "t.yaml", preexec_fn=without_seccomp)
    assert fake.calls("configure") == fake.calls("import") == []


def test_settings_come_from_the_schema_the_rejection_and_the_user(binary):
    with FakeProvider(protocol=5, old=True) as fake, Local([fake.plugins], cache=fake.folder / "cache") as local:
        check(local, "fake")
        local.write("settings.yaml", "\ufefflabel: mine\r\n")
        check(local, "fake", "--settings", "settings.yaml")
        assert [call["config"]["label"] for call in fake.calls("configure")] == ["probe", "mine"]
        for text, complaint in [
            ("lable: x", "did you mean label?"),
            ("- a", "one map"),
            ("faults: 1", "expected a map"),
        ]:
            local.write("settings.yaml", text)
            assert complaint in refusal(local, "fake", "--settings", "settings.yaml")


def test_a_provider_that_takes_no_settings_is_probed_unconfigured(fake, runner):
    fake.fail(configure="say:FAKE_LABEL is wrong", **{"import:fake_thing": EXPECTS})
    report = check(runner, "fake")
    assert [call["config"]["label"] for call in fake.calls("configure")] == [None, "probe"]
    assert report["probing"]["state"] == "Unconfigured"
    assert "FAKE_LABEL is wrong" in report["probing"]["message"]
    assert (report["types"]["fake_thing"]["import"]["formats"], fake.calls("read")) == (["{team}/{name}"], [])


def test_written_formats_are_read_back(fake, runner):
    table = fake.plugins / "import-formats/fake.yaml"
    fake.fail(**{"import:fake_nesting": EXPECTS})
    check(runner, "fake", "--write-formats", table)
    written = table.read_text(encoding="utf-8")
    assert yaml.safe_load(written) == {"version": 1, "formats": {"fake_nesting": ["{team}/{name}"]}}
    fake.fail()
    found = check(runner, "fake", "--write-formats", table)["types"]["fake_nesting"]["import"]
    assert (found["formats"], found["sources"]) == (["{team}/{name}"], ["table"])
    assert table.read_text(encoding="utf-8") == written
    check(runner, "fake", "--resources", "fake_thing", "--write-formats", table)
    assert table.read_text(encoding="utf-8") == written
    runner.write("stack.yaml", "kind: Thing")
    assert "not a table of formats" in refusal(runner, "fake", "--write-formats", "stack.yaml")
    assert (runner.folder / "stack.yaml").read_text(encoding="utf-8") == "kind: Thing"


def test_a_binary_is_checked_by_its_path(runner):
    (runner.folder / "terraform-provider-time").symlink_to(provider_binary("time"))
    report = check(runner, "./terraform-provider-time")
    assert (report["provider"]["name"], report["summary"]["passed"]) == ("time", 4)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["fake", "--resources", "fake_thnig"], "fake_thing"),
        (["fake", "--version", "9.0.0"], "fake 9.0.0"),
        (["hashicorp/fake"], "give NAME and --source"),
        (["Not_A_Label", "--source", "fake"], "API group"),
        (["fake", "--context", "x"], "need --cluster"),
        (["fake", "--settings", "absent.yaml"], "cannot read absent.yaml"),
    ],
)
def test_a_mistake_is_named(runner, words, complaint):
    assert complaint in refusal(runner, *words)


def test_the_api_server_judges_each_crd_and_stores_none(runner, plane, namespace):
    def installed():
        return plane.kubectl("get", "crds", "-l", "tfbridge.dev/provider=judged", "-o", "name").split()

    words = ["judged", "--source", "fake", "--cluster", "--kubeconfig"]
    assert check(runner, *words, plane.kubeconfig)["summary"]["passed"] == 2
    assert installed() == []

    # The scope of an installed CRD cannot change.
    crd = json.loads(runner.call("crds", "judged", "--source", "fake", "-o", "json").stdout)["items"][-1]
    crd["spec"]["scope"] = "Cluster"
    plane.kubectl("create", "-f", "-", input=json.dumps(crd))
    report = check(runner, *words, plane.kubeconfig, status=1)
    [problem] = report["types"]["fake_thing"]["problems"]
    assert (problem["check"], "immutable" in problem["message"]) == ("Cluster", True)
    assert (report["summary"]["passed"], len(installed())) == (1, 1)

    plane.kubectl("create", "serviceaccount", "nobody", "-n", namespace)
    assert "forbidden" in refusal(runner, *words, plane.account_kubeconfig(namespace, "nobody"))
