"""The fake provider's types.

fake_thing    `name` forces a replacement, and is its id, import ID and identity; `value` updates in place; it is
              listed by `prefix`, and a fault of `list` strikes after the last object
fake_nesting  a block in every nesting mode, and under protocol 6 a nested attribute in each as well
fake_broken   has a schema that cannot be decoded; it exists only under the fault schemas=garbage
fake_beta     exists only where FAKE_BETA is `true`
fake_echo     a data source whose `id` is its `name`, or a new one each time if that ends in `-volatile`
fake_ticket   an ephemeral resource with a new `id` each time, which asks for renewals if `renew` is set
"""

import json
import os
from typing import Any

Json = dict[str, Any]
MODES = ("single", "list", "set", "map")


def attribute(name: str, type_: object = "string", **flags: bool) -> Json:
    return {"name": name, "type": json.dumps(type_).encode(), **(flags or {"optional": True})}


def block(name: str, mode: str, attributes: list[Json]) -> Json:
    return {"type_name": name, "nesting": mode.upper(), "block": {"attributes": attributes}}


FAULTS = attribute("faults", ["map", "string"])
COMMON = [attribute("id", computed=True), attribute("name", required=True), FAULTS]
ITEM = [attribute("text"), attribute("uid", computed=True)]

PROVIDER = {"attributes": [attribute("label"), FAULTS]}
# The old SDK declares this when a setting's default comes from a variable that is not set.
OLD_PROVIDER = {"attributes": [attribute("label", required=True), FAULTS]}
META = {"attributes": [attribute("module_name"), attribute("user_agent", ["list", "string"])]}
DATA_SOURCES = {"fake_echo": {"attributes": COMMON}}
EPHEMERAL = {"fake_ticket": {"attributes": [*COMMON, attribute("renew", "bool")]}}
BROKEN = {"attributes": [*COMMON, attribute("odd", "quaternion")]}
LISTS = {"fake_thing": {"attributes": [attribute("prefix")]}}
IDENTITIES = {"fake_thing": [attribute("name", required_for_import=True)]}


def resources(protocol: int) -> dict[str, Json]:
    secrets = [attribute("secret", optional=True, sensitive=True), attribute("token", optional=True, write_only=True)]
    nested = [
        {"name": f"{mode}_attribute", "optional": True, "nested_type": {"nesting": mode.upper(), "attributes": ITEM}}
        for mode in MODES
        if protocol == 6
    ]
    blocks = [block(f"{mode}_block", mode, ITEM) for mode in (*MODES, "group")]
    blocks += [block(f"dynamic_{mode}", mode, [attribute("anything", "dynamic")]) for mode in ("list", "map")]
    beta = {"fake_beta": {"attributes": COMMON}} if os.environ.get("FAKE_BETA") == "true" else {}
    return beta | {
        "fake_thing": {
            "attributes": [*COMMON, attribute("value") | {"description": "Plain\x1b[2J\x9b text"}, *secrets]
        },
        "fake_nesting": {"attributes": [*COMMON, *nested], "block_types": blocks},
    }


# A type that a fake_thing can move to.
HEIR = {
    "attributes": [*COMMON, attribute("value"), attribute("hidden"), attribute("token", optional=True, write_only=True)]
}
