"""A plan shows all that it can of a value with an unknown or a secret somewhere inside."""

from harness import manifest, secret

UNKNOWN, SENSITIVE = "(known after apply)", "(sensitive)"
WORLD = "0.0.0.0/0"
SSH = {"protocol": "tcp", "fromPort": 22, "toPort": 22, "cidrBlocks": [WORLD]}
WEB = {"protocol": "tcp", "fromPort": 80, "toPort": 80}
PET = manifest("random", "Pet", "pet")
READS_PET = {"pet": {"resource": {"apiVersion": PET["apiVersion"], "kind": "Pet", "name": "pet"}}}


def changes(status):
    return {change["field"].removeprefix("spec.forProvider."): change for change in status["plan"]["changes"]}


def by_port(rules, field):
    return {rule["fromPort"]: rule.get(field) for rule in rules}


def texts(local, stack):
    return [local.call("plan", local.stack(stack), *flags).stdout for flags in ([], ["-o", "markdown"])]


def test_an_unknown_hides_nothing_else_in_a_set_a_list_or_a_map(local, moto):
    expressions = {
        "ingress[1].securityGroups": "[pet.id]",
        "egress[0].cidrBlocks": '["198.51.100.0/24", pet.id]',
        "tags": '{Team = "core", Pet = pet.id}',
    }
    fields = {"ingress": [SSH, WEB], "egress": [WEB]}
    group = manifest("aws", "SecurityGroup", "g", fields, inputs=READS_PET, expressions=expressions)
    stack = [moto.provider_config(), PET, group]
    found = changes(local.run("plan", stack)["g"])
    assert found["ingress"]["unknown"] and by_port(found["ingress"]["after"], "cidrBlocks")[22] == [WORLD]
    assert by_port(found["ingress"]["after"], "securityGroups")[80] == [UNKNOWN]
    assert by_port(found["egress"]["after"], "cidrBlocks") == {80: ["198.51.100.0/24", UNKNOWN]}
    assert (found['tags["Team"]']["after"], found['tags["Pet"]']["unknown"]) == ("core", True)
    for text in texts(local, stack):
        assert WORLD in text and "198.51.100.0/24" in text and f'"{UNKNOWN}"' not in text


def test_a_secret_hides_only_its_own_place(local, moto):
    def stack(note, *rules):
        spec = {"inputs": {"s": {"secret": {"name": "s"}}}, "expressions": {"ingress[0].description": "s.note"}}
        fields = {"name": "secret-leaf", "ingress": [WEB | {"cidrBlocks": ["10.0.0.0/8"]}, *rules]}
        return [moto.provider_config(), secret("s", note=note), manifest("aws", "SecurityGroup", "g", fields, **spec)]

    local.run("apply", stack("canary-before"))
    edited = stack("canary-after", SSH)
    change = changes(local.run("plan", edited)["g"])["ingress"]
    assert change["sensitive"] and by_port(change["after"], "cidrBlocks")[22] == [WORLD]
    assert [by_port(change[side], "description")[80] for side in ("before", "after")] == [SENSITIVE] * 2
    for text in (local.last.stdout, *texts(local, edited)):
        assert WORLD in text and "canary" not in text


def test_the_message_of_a_replacement_gives_the_known_items(local):
    def stack(items):
        inputs = READS_PET | {"s": {"secret": {"name": "s"}}}
        shuffle = manifest("random", "Shuffle", "list", inputs=inputs, expressions={"input": items})
        return [secret("s", word="canary-word"), shuffle]

    local.run("apply", [manifest("random", "Shuffle", "list", {"input": ["a"]})])
    status = local.run("plan", [PET, *stack('["open", pet.id, s.word]')])["list"]
    [message] = [it["message"] for it in status["conditions"] if it["type"] == "Synced"]
    assert f'to ["open","{UNKNOWN}","{SENSITIVE}"]' in message and "canary" not in local.last.stdout
