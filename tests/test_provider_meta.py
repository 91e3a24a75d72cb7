"""What a module says of itself reaches the provider."""

import json

import pytest

from fake_provider.site import thing
from harness.objects import all_are
from harness.terraform import succeed, write

ANNOTATION = "tfbridge.dev/provider-meta"
SENT = {"module_name": None, "user_agent": ["shop/1.0"]}
FILES = {
    "main.tf": 'module "m" { source = "./m" }\nresource "fake_thing" "outer" { name = "outer" }',
    "m/main.tf": """
        terraform {
          required_providers {
            mine = { source = "hashicorp/fake" }
          }
          provider_meta "mine" { user_agent = ["shop/1.0"] }
        }
        data "fake_echo" "e" {
          provider = mine
          name     = "inner"
        }
        resource "fake_thing" "inner" {
          provider = mine
          name     = data.fake_echo.e.id
        }
    """,
}


def test_it_goes_with_the_calls_of_its_module_alone(site):
    write(FILES, site.local)
    succeed(site.local, "apply")
    for name, expected in {"read_data": {"inner": SENT}, "apply": {"inner": SENT, "outer": None}}.items():
        assert {call["config"]["name"]: call["meta"] for call in site.fake.calls(name)} == expected
    for name in ("plan", "read"):
        assert {json.dumps(call["meta"]) for call in site.fake.calls(name)} == {json.dumps(SENT), "null"}
    assert len({call["pid"] for call in site.fake.calls("apply")}) == 1


def test_convert_keeps_it(site):
    write(FILES, site.local)
    things = [item for item in succeed(site.local, "convert")["items"] if item["kind"] == "Thing"]
    kept = {item["spec"].get("forProvider", {}).get("name"): item["metadata"]["annotations"] for item in things}
    assert ANNOTATION not in kept.pop("outer")
    assert [json.loads(it[ANNOTATION]) for it in kept.values()] == [{"fake": {"user_agent": ["shop/1.0"]}}]


@pytest.mark.parametrize("text", ["{", '{"fake": {"agent": "x"}}', '{"fake": {"user_agent": 1}}'])
def test_a_mistake_in_it_is_one_warning(site, text):
    item = thing("a")
    item["metadata"]["annotations"] = {ANNOTATION: text}
    statuses = site.run("apply", [item])
    assert all_are(statuses, "UpToDate")
    assert ["is not sent" in problem["message"] for problem in statuses["a"]["problems"]] == [True]
    site.run("destroy", [item])
    assert ([call["meta"] for call in site.fake.calls("apply")], site.remote()) == ([None, None], set())


def test_aws_takes_it(local, moto):
    files = {
        "terraform": {"provider_meta": {"aws": {"user_agent": ["shop/1.0"]}}},
        "provider": {"aws": moto.terraform_settings()},
        "resource": {"aws_ssm_parameter": {"a": {"name": "provider-meta", "type": "String", "value": "v"}}},
    }
    local.write("main.tf.json", json.dumps(files))
    [item] = succeed(local, "apply")["items"]
    assert not item["status"].get("problems")
    local.write("main.tf.json", json.dumps(files).replace("user_agent", "agent"))
    [item] = succeed(local, "plan")["items"]
    assert "is not sent" in item["status"]["problems"][0]["message"]
