"""Namespaces that share a bridge, and what keeps them apart."""

import json
import secrets
from pathlib import Path

import pytest

from fake_provider.fixtures import shared_fake
from harness import PLUGINS, Bridge, Postgres, config_map, errors, manifest, provider, provider_config, secret, wait
from harness.objects import message

AMBIENT = {"LENT": "to-administrators", "KEPT": "to-the-sidecar"}

fake = shared_fake()


@pytest.fixture(scope="module")
def tenants(binary, plane, fake):
    """Two namespaces, served by a bridge that has credentials in its environment and its home folder."""
    east, west = plane.namespace(), plane.namespace()
    with Bridge(plane, [fake.plugins, *PLUGINS]) as bridge:
        passwords = bridge.write("home/.pgpass", f"*:*:*:*:{Postgres.password}\n")
        passwords.chmod(0o600)
        bridge.env |= AMBIENT | {"HOME": str(passwords.parent), "PGPASSWORD": Postgres.password, "FAKE_BETA": "true"}
        bridge.start("--watch-namespace", east, "--watch-namespace", west)
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"], passEnv=["LENT"]), "Thing")
        postgresql = provider("postgresql", source="postgresql", resources=["postgresql_role"], passEnv=["HOME"])
        plane.install(postgresql, "Role")
        yield east, west


def thing(name, config="default", kind="ProviderConfig", **spec):
    return manifest("fake", "Thing", name, {"name": name}, providerConfigRef={"kind": kind, "name": config}, **spec)


def shared(name, **spec):
    return manifest("fake", "ClusterProviderConfig", name, {"label": name}, **spec)


def role(name, **spec):
    return manifest("postgresql", "Role", name, {"name": name, "connectionLimit": 5}, **spec)


def roles(server):
    return set(server.sql("select rolname from pg_roles").split())


def refusal(plane, namespace, item):
    plane.apply(namespace, item)
    [problem] = errors(plane.settled(namespace, item, "InvalidSpec")["status"])
    return problem["reason"], problem["field"]


def test_configs_of_one_name_reach_their_own_servers_and_follow_a_rotated_password(plane, tenants, postgres):
    with Postgres() as other:
        servers = dict(zip(tenants, (postgres, other), strict=True))
        for namespace, server in servers.items():
            server.sql(f"""create role "admin-{namespace}" superuser login password 'first-{namespace}'""")
            config = server.provider_config(username=f"admin-{namespace}", password=None)
            config["spec"] |= {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"password": "s.key"}}
            plane.apply(namespace, secret("login", key=f"first-{namespace}"), config, role(namespace))
        for namespace in tenants:
            plane.settled(namespace, role(namespace))
        east, west = tenants
        assert [roles(server) & set(tenants) for server in (postgres, other)] == [{east}, {west}]

        # Drift checks are ten minutes apart, so only the Secret's own change can bring this about.
        postgres.sql(
            f"""alter role "admin-{east}" password 'second-password'; alter role "{east}" connection limit 9"""
        )
        plane.apply(east, secret("login", key="second-password"))
        limit = f"select rolconnlimit from pg_roles where rolname = '{east}'"
        wait("the drift to be mended", lambda: postgres.sql(limit) == "5")

        plane.delete(west, role(west))
        assert [roles(server) & set(tenants) for server in (postgres, other)] == [{east}, set()]
        plane.delete(east, role(east))


def test_the_sidecars_password_file_serves_only_a_cluster_config_that_is_lent_it(plane, tenants, postgres):
    east, name = tenants[0], f"lent-{secrets.token_hex(4)}"
    own = postgres.provider_config(name, password=None)
    lent = own | {"kind": "ClusterProviderConfig", "spec": own["spec"] | {"namespaceSelector": {}}}
    plane.apply(east, own, lent, item := role(name, providerConfigRef={"name": name}))
    plane.until(east, item, "be refused", lambda found: "authentication failed" in json.dumps(found["status"]))
    assert name not in roles(postgres)
    plane.apply(east, role(name, providerConfigRef={"kind": "ClusterProviderConfig", "name": name}))
    plane.settled(east, item)
    plane.delete(east, item)


def test_only_a_cluster_config_gets_the_variables_that_are_passed(plane, tenants, fake):
    east = tenants[0]
    items = thing("own", "own"), thing("lent", "lent", "ClusterProviderConfig")
    plane.apply(east, provider_config("fake", {"label": "own"}, "own"), shared("lent", namespaceSelector={}), *items)
    for item in items:
        plane.settled(east, item)
    environments = {call["pid"]: call["env"] for call in fake.calls("start")}
    seen = {call["label"]: environments[call["pid"]] for call in fake.calls("apply")}
    assert (seen["own"].keys() & AMBIENT, seen["lent"].keys() & AMBIENT) == (set(), {"LENT"})
    assert not [name for env in environments.values() for name in env if name.lower().endswith("_proxy")]
    homes = {Path(seen[label]["HOME"]) for label in ("own", "lent")}
    assert [list(home.iterdir()) for home in homes] == [[], []]


def test_a_cluster_config_serves_the_namespaces_that_it_selects_now(plane, tenants, fake):
    east, west = tenants
    denied = ("NotAllowed", "spec.providerConfigRef")
    plane.namespace(east, {"tier": "gold"})
    gold = shared("gold", namespaceSelector={"matchLabels": {"tier": "gold"}})
    plane.apply(None, shared("nobody"), shared("all", namespaceSelector={}), gold)
    assert refusal(plane, east, thing("absent", "nobody", "ClusterProviderConfig")) == denied
    assert refusal(plane, west, thing("unlabelled", "gold", "ClusterProviderConfig")) == denied
    labelled, anybody = thing("labelled", "gold", "ClusterProviderConfig"), thing("any", "all", "ClusterProviderConfig")
    for namespace, item in ((east, labelled), (west, anybody)):
        plane.apply(namespace, item)
        plane.settled(namespace, item)

    plane.namespace(east, {})
    plane.settled(east, labelled, "InvalidSpec")
    plane.delete(east, labelled, wait=False)
    plane.settled(east, labelled, "InvalidSpec")
    made = {path.name for path in fake.remote.iterdir()}
    assert made & {"absent", "unlabelled", "labelled", "any"} == {"labelled", "any"}
    plane.namespace(east, {"tier": "gold"})
    plane.gone(east, labelled)
    assert not (fake.remote / "labelled").exists()


def test_no_input_crosses_a_namespace_without_a_grant(plane, tenants, fake):
    east, west = tenants
    source = thing("theirs")
    plane.apply(east, provider_config("fake"), secret("theirs", id="x"), config_map("theirs", id="x"), source)
    plane.apply(west, provider_config("fake"))
    plane.settled(east, source)
    for kind, more in {"secret": {}, "configMap": {}, "resource": {"kind": "Thing"}}.items():
        named = {"in": {kind: {"name": "theirs", "namespace": east, **more}}}
        reader = thing(f"named-{kind.lower()}", inputs=named)
        config = provider_config("fake", name=f"named-{kind.lower()}", inputs=named)
        if kind == "resource":
            plane.apply(west, config, user := thing("user", config="named-resource"), reader)
            for item in (reader, user):
                assert "InputGrant" in message(plane.settled(west, item, "WaitingForDependency")["status"])
        else:
            assert [refusal(plane, west, item) for item in (reader, config)] == [("NotAllowed", "spec.inputs.in")] * 2
        plane.apply(west, reader := thing(f"bare-{kind.lower()}", inputs={"in": {kind: {"name": "theirs", **more}}}))
        plane.settled(west, reader, "WaitingForDependency")
    planned = [call["config"]["name"] for call in fake.calls("plan") if call["config"]]
    assert "theirs" in planned and not [name for name in planned if name.startswith(("named-", "bare-"))]


def test_a_cluster_config_reads_a_secret_of_another_namespace(plane, tenants, fake):
    east, west = tenants
    inputs = {"s": {"secret": {"name": "central", "namespace": east}}}
    config = manifest("fake", "ClusterProviderConfig", "central", namespaceSelector={}, inputs=inputs)
    config["spec"]["expressions"] = {"label": "s.key"}
    plane.apply(east, secret("central", key="from-the-east"), config)
    plane.apply(west, item := thing("central", "central", "ClusterProviderConfig"))
    plane.settled(west, item)
    assert "from-the-east" in [call["label"] for call in fake.calls("apply")]


def test_only_listed_data_sources_are_read(plane, tenants, fake):
    east = tenants[0]
    data = {"d": {"data": {"type": "fake_echo", "arguments": {"name": "echoed"}}}}
    reader = thing("data-reader", inputs=data, expressions={"value": "d.id"})
    plane.apply(east, provider_config("fake"))
    assert refusal(plane, east, reader) == ("NotAllowed", "spec.inputs.d.data.type")
    assert not fake.calls("read_data")
    plane.patch(None, provider("fake", "1.0.0"), {"spec": {"dataSources": ["fake_echo"]}})
    assert plane.settled(east, reader)["status"]["atProvider"]["value"] == "echoed"


def test_a_variable_that_is_passed_also_decides_the_schemas(plane, tenants):
    east = tenants[0]
    plane.patch(None, provider("fake", "1.0.0"), {"spec": {"resources": ["fake_*"], "passEnv": ["LENT", "FAKE_BETA"]}})
    beta = thing("beta", "beta", "ClusterProviderConfig") | {"kind": "Beta"}
    plane.apply(east, shared("beta", namespaceSelector={}), provider_config("fake"), beta)
    plane.settled(east, beta)
    assert refusal(plane, east, thing("unlent") | {"kind": "Beta"}) == ("UnknownKind", "kind")


def test_configs_whose_clouds_hang_leave_places_for_others(plane, tenants, fake):
    east, west = tenants
    names = {f"hanging-{number}" for number in range(4)}
    for name in names:
        plane.apply(east, provider_config("fake", {"label": name, "faults": {"plan": "stuck"}}, name))
        plane.create_all(east, [thing(f"{name}-{number}", name) for number in range(30)])
    wait(
        "more plans to hang than there are places", lambda: sum(it["label"] in names for it in fake.calls("plan")) > 32
    )
    plane.apply(west, provider_config("fake", {"label": "healthy"}, "healthy"), thing("quick", "healthy"))
    plane.settled(west, thing("quick"))
    assert not [call for call in fake.calls("apply") if call["label"] in names]
