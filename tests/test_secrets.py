"""Canaries go in by every way and must come out by none, while the values around them stay in sight."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

from fake_provider import FakeProvider
from harness import Local, condition, errors, manifest, provider_config, secret

LOGIN = {"s": {"secret": {"name": "login"}}}


def assert_hidden(result, *more):
    """Every canary starts with `cnry`, which leaves its mark in upper case and in base64 too."""
    shown = (result.stdout + result.stderr).lower()
    for needle in ("cnry", base64.b64encode(b"cnry-x").decode()[:6], *more):
        at = shown.find(needle.lower())
        assert at < 0, shown[max(at - 300, 0) : at + 100]


def run(local, verb, stack, *more):
    statuses = local.run(verb, stack)
    assert_hidden(local.last, *more)
    return statuses


def applied(local, stack, *more):
    """Applies in text, which prints the plan, and returns the statuses that the records give."""
    result = local.call("apply", local.stack(stack), "--yes")
    assert result.returncode == 0, result.stdout + result.stderr
    assert_hidden(result, *more)
    listed = local.call("state", "list", "-o", "json")
    assert_hidden(listed, *more)
    (local.folder / "all.backup").unlink(missing_ok=True)
    for words in (["backup", "all.backup"], ["restore", "all.backup", "stack.yaml", "--dry-run", "-o", "json"]):
        result = local.call("state", *words)
        assert result.returncode == 0, result.stdout + result.stderr
        assert_hidden(result, *more)
    return {item["metadata"]["name"]: item["status"] for item in json.loads(listed.stdout)["items"]}


def records(local):
    return "".join(path.read_text() for path in local.state.rglob("*") if path.is_file())


def aws(kind, name, fields, expressions, **spec):
    return manifest("aws", kind, name, fields, expressions=expressions, **{"inputs": LOGIN} | spec)


def aws_stack(moto, password, with_expressions=True):
    def parameter(name, fields, expressions):
        fields = {"name": f"/secrets/{name}", "type": "String"} | fields
        return aws("SsmParameter", name, fields, expressions if with_expressions else {})

    config = moto.provider_config()
    config["spec"] |= {"inputs": LOGIN, "expressions": {'defaultTags[0].tags["Token"]': "s.token"}}
    rules = [{"protocol": "tcp", "fromPort": port, "toPort": port, "cidrBlocks": ["10.0.0.0/8"]} for port in (22, 80)]
    rules[1]["description"] = "web"
    tagged = {
        "description": '"for ${s.password}"',
        'tags["Plain"]': "s.password",
        'tags["B64"]': "base64encode(s.password)",
    }
    return [
        config,
        secret("login", password=password, token="cnry-tok", unused="Standard"),
        parameter("tagged", {"value": "cnry-literal", "tags": {"Team": "core"}}, tagged),
        parameter("keyed", {"value": "secrets"}, {"tags": '{(replace(s.password, "-", "_")) = "x"}'}),
        parameter("unwritten", {"valueWo": "cnry-write-only", "valueWoVersion": 1}, {}),
        aws("SecurityGroup", "rules", {"name": "secrets", "ingress": rules}, {"ingress[0].description": "s.password"}),
        aws(
            "IamUser",
            "named",
            {},
            {"name": '"user-${s.token}"', "path": '"/${parent.value}/"'},
            inputs=LOGIN | {"parent": {"resource": {"kind": "SsmParameter", "name": "tagged"}}},
        ),
    ]


def test_canaries_stay_hidden_through_the_life_of_aws_objects(local, moto):
    ssm = moto.client("ssm")

    def tags():
        found = ssm.list_tags_for_resource(ResourceType="Parameter", ResourceId="/secrets/tagged")["TagList"]
        return {tag["Key"]: tag["Value"] for tag in found}

    for password in ("cnry-one", "cnry-two"):
        made = applied(local, aws_stack(moto, password))
        assert (tags()["Plain"], tags()["Token"]) == (password, "cnry-tok")
        tagged = made["tagged"]["atProvider"]
        assert (tagged["tags"], tagged["tagsAll"], tagged["tier"]) == ({"Team": "core"}, {"Team": "core"}, "Standard")
        assert (made["keyed"]["id"], "id" in made["named"]) == ("/secrets/keyed", False)
        rules = made["rules"]["atProvider"]["ingress"]
        assert {rule["fromPort"]: rule.get("description") for rule in rules} == {22: None, 80: "web"}
    assert ssm.get_parameter(Name="/secrets/unwritten")["Parameter"]["Value"] == "cnry-write-only"
    assert "cnry-write-only" not in records(local)
    assert_hidden(local.call("state", "show", "SsmParameter/tagged"))

    ssm.put_parameter(Name="/secrets/tagged", Value="cnry-drifted", Description="cnry-by-hand", Overwrite=True)
    ssm.put_parameter(Name="/secrets/unwritten", Value="cnry-other", Description="was cnry-write-only", Overwrite=True)
    bare = aws_stack(moto, "cnry-three", with_expressions=False)
    planned = run(local, "plan", bare)
    hidden = {change["field"] for change in planned["tagged"]["plan"]["changes"] if change.get("sensitive")}
    assert {"spec.forProvider.value", 'spec.forProvider.tags["Plain"]'} <= hidden
    assert planned["unwritten"]["drift"] == [{"field": "spec.forProvider.description", "sensitive": True}]
    applied(local, bare)
    assert "Plain" not in tags()
    assert run(local, "plan", bare)["keyed"]["id"] == "/secrets/keyed"
    run(local, "destroy", bare)
    assert local.last.returncode == 0


def test_generated_secrets_cross_resources_and_replacements_unseen(local):
    out, generated = local.folder / "out", {"p": {"secret": {"name": "generated"}}}
    key = {"k": {"resource": {"apiVersion": "tls.tfbridge.dev/v1alpha1", "kind": "PrivateKey", "name": "key"}}}
    found = {"f": {"resource": {"apiVersion": "local.tfbridge.dev/v1alpha1", "kind": "File", "name": "file"}}}
    found["d"] = {"data": {"type": "local_file", "expressions": {"filename": "f.filename"}}}

    def stack(password):
        content = {"content": '"${p.result} ${s.password}\\n${k.privateKeyPem}"'}
        copies = {
            'keepers["text"]': "d.content",
            'keepers["encoded"]': "d.contentBase64",
            'keepers["at"]': "d.filename",
        }
        return [
            secret("login", password=password, number="48151623"),
            manifest(
                "random", "Password", "password", {"length": 20, "special": False}, writeSecret={"name": "generated"}
            ),
            manifest("tls", "PrivateKey", "key", {"algorithm": "ED25519"}),
            manifest(
                "local", "File", "file", {"filename": str(out)}, inputs=LOGIN | generated | key, expressions=content
            ),
            manifest("random", "Pet", "pet", inputs=LOGIN, expressions={"prefix": "s.password"}),
            manifest("random", "Integer", "number", inputs=LOGIN, expressions={"min": "s.number", "max": "s.number"}),
            manifest("random", "Uuid", "copy", inputs=found, expressions=copies),
        ]

    made = applied(local, stack("cnry-one"), "48151623", "PRIVATE KEY")
    password, rest = out.read_text().split(" ", 1)
    assert len(password) == 20 and rest.startswith("cnry-one\n-----BEGIN PRIVATE KEY")
    assert made["copy"]["atProvider"]["keepers"] == {"at": str(out)}
    assert made["key"]["atProvider"]["publicKeyPem"].startswith("-----BEGIN PUBLIC KEY")
    waiting = run(local, "apply", stack("cnry-two"), password)
    assert condition(waiting["pet"], "Synced") == ("False", "ReplacementRequired")
    assert_hidden(local.call("plan", local.stack(stack("cnry-two"))), password)
    assert run(local, "plan", stack("cnry-three"))["pet"]["plan"]["id"] != waiting["pet"]["plan"]["id"]


def test_errors_do_not_quote_secrets(local, moto):
    config = moto.provider_config("bad")
    config["spec"] |= {"inputs": LOGIN, "expressions": {"retryMode": "s.password"}}
    lookup = {"d": {"data": {"type": "local_file", "expressions": {"filename": "s.password"}}}}
    stack = [
        config,
        secret("login", password='cnry "pass" <word>'),
        aws("Vpc", "config", {"cidrBlock": "10.0.0.0/16"}, {}, providerConfigRef={"name": "bad"}),
        manifest("time", "Static", "validation", inputs=LOGIN, expressions={"rfc3339": "s.password"}),
        manifest("tls", "PrivateKey", "derived", inputs=LOGIN, expressions={"algorithm": "base64encode(s.password)"}),
        manifest(
            "local",
            "File",
            "apply",
            {"content": ""},
            inputs=LOGIN,
            expressions={"filename": '"/dev/null/${s.password}/f"'},
        ),
        manifest("random", "Pet", "data", inputs=LOGIN | lookup, expressions={"prefix": "d.content"}),
        manifest("random", "Pet", "function", inputs=LOGIN, expressions={"length": "tonumber(s.password)"}),
        manifest("random", "Pet", "index", inputs=LOGIN, expressions={"prefix": "{a = 1}[s.password]"}),
        manifest("random", "Pet", "key", inputs=LOGIN, expressions={"keepers": "{(s.password) = [1]}"}),
    ]
    statuses = run(local, "apply", stack)
    assert [name for name, status in statuses.items() if not errors(status)] == []
    assert "(sensitive)" in errors(statuses["validation"])[0]["message"]


def test_a_password_that_the_postgresql_provider_escapes_in_part_is_hidden(local):
    # The space makes the URL unreadable, so the provider quotes it and connects to nothing.
    settings = {"host": "127.0.0.1 ", "username": "app", "sslmode": "disable"}
    config = provider_config("postgresql", settings, inputs=LOGIN, expressions={"password": "s.password"})
    stack = [secret("login", password="cnry@m#v$w&R4!"), config, manifest("postgresql", "Role", "r", {"name": "x"})]
    [problem] = errors(run(local, "apply", stack)["r"])
    assert "://app:(sensitive)@127.0.0.1" in problem["message"]


def said(name, fault):
    fields = {"name": name, "faults": {"plan": fault}}
    return manifest("fake", "Thing", name, fields, inputs=LOGIN, expressions={"secret": "s.password"})


def test_a_secret_is_hidden_whichever_of_its_characters_are_escaped(binary, fake):
    password = 'a b/c@d"é<%41\\'
    written = [
        quote(password, safe="@/"),
        quote_plus(password, safe="<").lower(),
        quote(quote(password, safe='"'), safe=""),
        json.dumps(password)[1:-1].replace("/", "\\/"),
        json.dumps(json.dumps(password)[1:-1].replace("<", "\\u003C"))[1:-1],
        quote(html.escape(password), safe=" ;"),
        "".join(f"&#x{ord(it):x};" if at % 2 else quote(it) for at, it in enumerate(password)),
        quote(base64.b64encode(password.encode()).rstrip(b"="), safe=""),
    ]
    with Local([fake.plugins]) as local:
        things = [said(f"t{at}", f"say:got [{text}] here") for at, text in enumerate(written)]
        statuses = local.run("plan", [secret("login", password=password), *things])
    assert [errors(it)[0]["message"] for it in statuses.values()] == ["got [(sensitive)] here"] * len(written)


def test_a_message_is_the_same_whichever_digit_is_the_secret(binary, fake):
    def messages(password, thing):
        with Local([fake.plugins]) as local:
            [status] = local.run("plan", [secret("login", password=password), thing]).values()
        return errors(status)[0]["message"]

    for password in "017":
        refusal = messages(password, said("a", f"say:127.0.0.1 wants at least 1, got {password}"))
        assert refusal == "127.0.0.1 wants at least (sensitive), got (sensitive)"
        assert messages(password, said("a", "exit")) == "provider fake 1.0.0 exited (exit status: 7) during the plan"


def test_our_own_words_stay_whole_beside_a_providers(binary, fake):
    with Local([fake.plugins]) as local:
        for password in ("1", "fake", "plan"):
            [problem] = errors(local.run("plan", [secret("login", password=password), said("a", "panic")])["a"])
            ours, theirs = problem["message"].split(": ", 1)
            assert ours == "provider fake 1.0.0 crashed during the plan"
            assert theirs.splitlines()[0].endswith(" trouble with (sensitive)")


def test_a_panic_does_not_show_one_objects_secret_in_the_status_of_another(binary):
    with FakeProvider() as fake, Local([fake.plugins]) as local:
        # The culprit is held in a data source of another process until the bystander is in its plan.
        held = {"d": {"data": {"type": "fake_echo", "arguments": {"name": "d"}, "providerConfigRef": {"name": "gate"}}}}
        stack = [
            provider_config("fake", {"faults": {"read_data": "hang"}}, "gate"),
            manifest("fake", "Thing", "bystander", {"name": "a", "faults": {"plan": "stuck"}}),
            manifest(
                "fake", "Thing", "culprit", {"name": "b", "secret": "cnry-x", "faults": {"plan": "panic"}}, inputs=held
            ),
        ]
        process = local.start("plan", local.stack(stack))
        process.until("the bystander's plan", lambda: fake.calls("plan"))
        fake.release()
        assert process.wait(timeout=60) == 1
        assert process.output().count("crashed during the plan") >= 2 and "cnry" not in process.output()


def test_labels_that_google_copies_stay_hidden(local, gcp):
    def stack(password):
        fields = {"name": "disk", "zone": "europe-west1-b", "size": 10, "labels": {"team": "core"}}
        disk = manifest("google", "ComputeDisk", "disk", fields, inputs=LOGIN, expressions={"labels.key": "s.password"})
        return [gcp.provider_config(), secret("login", password=password), disk]

    for password in ("cnry-one", "cnry-two"):
        shown = applied(local, stack(password))["disk"]["atProvider"]
        assert [disk["labels"]["key"] for disk in gcp.objects.values()] == [password]
        assert (shown["labels"], shown["effectiveLabels"]["team"]) == ({"team": "core"}, "core")
