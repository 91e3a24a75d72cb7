"""A root module becomes a Module and an instance, goes to a cluster, and comes back. OpenTofu is the judge."""

import json

import pytest
import yaml

from harness import Tofu, manifest, reads
from harness.local import succeeds
from harness.modules import instance, module
from harness.terraform import exported, ids, write

TOKEN = "correct-horse-battery"
MAIN = """# The shop.
terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }

  backend "local" {}
}

provider "random" {
  alias = "west"
}

variable "zones" {
  type    =   set(string) # odd spacing
}
variable "length" { default = 2 }
variable "token" {
  sensitive = true
  default   = "correct-horse-battery"
}
variable "logins" {
  type      = map(string)
  sensitive = true
}
resource "random_pet" "server" {
  length  = var.length
  keepers = { motd = templatefile("${path.module}/texts/motd.tpl", { name = "shop" }) }
}
resource "random_shuffle" "zone" {
  provider = random.west
  for_each = var.zones
  input    = [random_pet.server.id, each.key]
}
resource "random_id" "suffix" {
  byte_length = 4
  keepers     = { token = var.token, login = var.logins["db"] }
}
resource "terraform_data" "note" {
  input = random_pet.server.id
}
module "db" {
  source = "./db"
}
output "pet" { value = random_pet.server.id }
output "zones" { value = var.zones }
output "nothing" { value = null }
output "password" {
  value     = module.db.password
  sensitive = true
}
"""
FILES = {
    "main.tf": MAIN,
    "db/main.tf": 'resource "random_password" "it" { length = 20 }\n'
    'output "password" {\n  value = random_password.it.result\n  sensitive = true\n}\n',
    "texts/motd.tpl": "Welcome to ${name}\n",
    "texts/unread.txt": "left behind\n",
    "terraform.tfvars": 'zones = ["a", "b"]\nlogins = { db = "staple-in-tfvars" }\n',
}
PET = 'resource "random_pet" "a" {}\noutput "id" { value = random_pet.a.id }\n'


@pytest.fixture
def root():
    with Tofu() as tofu:
        write(FILES, tofu)
        # The backend needs `init`, which would look for the providers in their registry.
        tofu.write("main.tf", MAIN.replace('backend "local" {}', ""))
        tofu.call("get")
        tofu.state = tofu.apply()
        yield tofu


def refusal(local, *words):
    result = local.call(*words)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def move_in(local, tofu, *flags):
    """Leaves the manifests in stack.yaml, and returns them by kind."""
    state = tofu.folder / "terraform.tfstate"
    printed = succeeds(local, "convert", tofu.folder, "--as-module", "shop", "--from-state", state, *flags)
    local.write("stack.yaml", printed)
    assert TOKEN not in printed and "staple" not in printed
    return {item["kind"]: item for item in yaml.safe_load_all(printed)}


def move_out(local, tofu, *flags):
    state = exported(local, *flags)
    tofu.call("state", "push", tofu.write("exported.tfstate", json.dumps(state)))
    result = tofu.call("plan", "-detailed-exitcode", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return state


def records(local):
    return json.loads(succeeds(local, "state", "list", "-o", "json"))["items"]


def test_the_files_stay_as_they_were_written(local):
    write(FILES, local)
    printed = succeeds(local, "convert", ".", "--as-module", "shop", "--var", "length=3")
    found = {item["kind"]: item for item in yaml.safe_load_all(printed)}
    assert list(found) == ["Provider", "ProviderConfig", "Module", "Shop"]
    expected = MAIN.replace('  backend "local" {}\n', "").replace(f'  default   = "{TOKEN}"\n', "")
    expected = expected.replace('provider "random" {\n  alias = "west"\n}\n\n', "")
    carried = {name: FILES[name] for name in ("db/main.tf", "texts/motd.tpl")}
    assert found["Module"]["spec"]["files"] == carried | {"main.tf": expected}
    assert (found["ProviderConfig"]["metadata"], list(found["Provider"]["spec"])) == (
        {"name": "west"},
        ["source", "version"],
    )
    assert found["Shop"]["spec"] == {
        "variables": {"length": "3", "zones": ["a", "b"]},
        "inputs": {"secrets": {"secret": {"name": "shop-variables"}}},
        "expressions": {"logins": "jsondecode(secrets.logins)", "token": "secrets.token"},
    }
    succeeds(local, "apply", local.write("out/stack.yaml", printed), "--yes")


def test_round_trip(local, root):
    move_in(local, root)
    succeeds(local, "plan", "stack.yaml", "--detailed-exitcode")
    assert exported(local)["outputs"] == root.state["outputs"]
    assert "the instance Shop/shop" in refusal(local, "apply", root.folder, "--yes")
    succeeds(local, "apply", "stack.yaml", "--yes")
    assert ids(move_out(local, root)) == ids(root.state)
    for name in ("shop", "twin"):
        state = root.folder / "terraform.tfstate"
        assert "has a record already" in refusal(
            local, "convert", root.folder, "--as-module", name, "--from-state", state
        )


AWS = """
data "aws_region" "west" { provider = aws.west }
resource "aws_cloudwatch_log_group" "jobs" {
  provider = aws.west
  name     = "as-module-jobs"
}
resource "aws_ssm_parameter" "token" {
  name  = "/as-module/token"
  type  = "SecureString"
  value = var.token
  tags  = { Logs = aws_cloudwatch_log_group.jobs.arn, Region = data.aws_region.west.id }
}
variable "token" {}
output "logs" { value = aws_cloudwatch_log_group.jobs.arn }
"""


def test_round_trip_with_two_aws_regions(local, tofu, moto):
    def block(head, values):
        lines = (f"{key} = {json.dumps(it)}\n" for key, it in values.items())
        return f"{head} {{\n{''.join(lines)}}}\n"

    settings = moto.terraform_settings()
    west = settings | {"alias": "west", "region": "us-west-2"}
    tofu.configure(block('provider "aws"', settings) + block('provider "aws"', west) + AWS)
    tofu.write("terraform.tfvars", f'token = "{TOKEN}"\n')
    before = tofu.apply()
    move_in(local, tofu)
    succeeds(local, "plan", "stack.yaml", "--detailed-exitcode")
    succeeds(local, "apply", "stack.yaml", "--yes")
    assert move_out(local, tofu)["outputs"] == before["outputs"]


@pytest.mark.parametrize("rollout", ["Automatic", "Approve", "Approve another revision"])
def test_a_live_root_moves_to_a_cluster_and_back(local, root, bridge, plane, namespace, rollout):
    local.env["KUBECONFIG"] = str(plane.kubeconfig)
    found = move_in(local, root, "-n", namespace)
    found["Module"]["spec"]["rollout"] = rollout.split()[0]
    found["Module"]["spec"]["files"]["db/main.tf"] += "# edited\n" if "another" in rollout else ""
    pushed = json.loads(succeeds(local, "state", "show", "Shop/shop", "-o", "json"))["status"]["revision"]
    plane.install(found["Provider"], "ProviderConfig")
    plane.apply(None, found["Module"])
    served = plane.settled(None, found["Module"])["status"]["revision"]
    assert (served == pushed) == ("another" not in rollout)

    assert succeeds(local, "state", "push", "Shop/shop").count(": pushed") == 7
    assert "it was pushed to" in refusal(local, "state", "export")
    plane.kubectl("apply", "-f", local.state / "converted/secrets.yaml")
    plane.apply(namespace, found["ProviderConfig"], found["Shop"])
    status = plane.settled(namespace, found["Shop"])["status"]
    assert (status["revision"], status["resources"]) == (served, {"total": 6, "ready": 6})
    assert status["outputs"]["pet"] == root.state["outputs"]["pet"]["value"]
    events = [it for it in plane.items(namespace, "v1", "Event") if it["involvedObject"]["kind"] != "Shop"]
    assert not {"Created", "Updated", "Replaced", "Deleted"} & {event["reason"] for event in events}

    version = found["Provider"]["spec"]["version"]
    words = "compat", "diff", "random", version, version, "--cluster", "-n", namespace, "-o", "json"
    judged = {it["kind"]: it["verdict"] for it in json.loads(succeeds(local, *words))["objects"]}
    assert (set(judged.values()), "Pet" in judged, "Shop" in judged) == ({"unchanged"}, True, False)

    assert succeeds(local, "state", "pull", "shop/shop", "-n", namespace).count(": pulled") == 7
    assert ids(move_out(local, root)) == ids(root.state)
    plane.delete(namespace, found["Shop"])


def test_a_provider_block_keeps_its_settings_and_its_files_to_itself(local):
    block = 'provider "postgresql" {\n host = "127.0.0.1"\n port = 1\n password = file("password.txt")\n}\n'
    write({"main.tf": PET + block, "password.txt": TOKEN}, local)
    printed = succeeds(local, "convert", ".", "--as-module", "shop", "-n", "team", "--secrets", "secrets.yaml")
    found = {item["kind"]: item for item in yaml.safe_load_all(printed)}
    assert (found["Module"]["spec"]["files"], TOKEN in printed) == ({"main.tf": PET}, False)
    assert found["ProviderConfig"]["spec"]["forProvider"] == {"host": "127.0.0.1", "port": 1}
    hidden = yaml.safe_load((local.folder / "secrets.yaml").read_text())
    assert (hidden["metadata"]["namespace"], hidden["stringData"]) == ("team", {"password": TOKEN})


def test_an_output_of_a_data_source_is_taken_from_the_state(local, tofu):
    data = f'data "local_file" "it" {{ filename = "{tofu.write("read.txt", "text")}" }}\n'
    pet = 'resource "random_pet" "a" { prefix = data.local_file.it.content }\n'
    tofu.configure(data + pet + 'output "text" { value = data.local_file.it.content }\n')
    tofu.apply()
    move_in(local, tofu)
    succeeds(local, "plan", "stack.yaml", "--detailed-exitcode")
    move_out(local, tofu)


def test_modules_beside_the_root_and_json_files_are_carried(local):
    call = 'module "net" {\n  source = "../../modules/net" # shared\n}\n'
    settings = {"provider": {"random": {"alias": "x"}}, "terraform": {"backend": {"local": {}}}, "locals": {"a": 1}}
    files = {
        "envs/prod/main.tf": call,
        "envs/prod/more.tf.json": json.dumps(settings),
        "modules/net/main.tf": 'module "pet" { source = "../pet" }\nlocals { a = file("${path.module}/a.txt") }\n',
        "modules/net/a.txt": "a",
        "modules/pet/main.tf": PET,
    }
    write(files, local)
    printed = succeeds(local, "convert", "envs/prod", "--as-module", "prod")
    [carried] = [item["spec"]["files"] for item in yaml.safe_load_all(printed) if item["kind"] == "Module"]
    assert carried.pop("main.tf") == call.replace("../..", "./_outside")
    assert json.loads(carried.pop("more.tf.json")) == {"terraform": {}, "locals": {"a": 1}}
    assert carried == {f"_outside/{name}": text for name, text in files.items() if name.startswith("modules")}
    succeeds(local, "apply", local.write("stack.yaml", printed), "--yes")


FROM_PET = 'provider "postgresql" {\n host = "127.0.0.1"\n port = 1\n username = random_pet.a.id\n}\n'
SECRET_FILE = 'resource "local_sensitive_file" "a" {\n filename = "out"\n content = CONTENT\n}\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('module "m" { source = "./m" }', "m/main.tf:1: a Module takes no provider block"),
        ('data "terraform_remote_state" "a" { backend = "local" }', "a Module reads no remote state"),
        ('locals { a = file("${path.module}/../far.txt") }', "far.txt: is read, but lies outside"),
        ('locals { a = filesha256("${path.module}/image") }', "image: is not text"),
        ("locals { a = terraform.workspace }", 'it is "default" and not "prod"'),
        (FROM_PET, "this provider block reads random_pet.a"),
        (SECRET_FILE.replace("CONTENT", f'"{TOKEN}"'), 'resource "local_sensitive_file" "a" holds a secret'),
        (SECRET_FILE.replace("CONTENT", 'file("${path.module}/key")'), "key: it holds a secret"),
    ],
)
def test_what_cannot_be_carried_is_refused(local, text, complaint):
    files = {"root/main.tf": f"{PET}{text}\n", "root/m/main.tf": 'provider "random" {}\n', "root/key": TOKEN}
    write(files | {"far.txt": "far"}, local)
    (local.folder / "root/image").write_bytes(b"\xff\xfe")
    said = refusal(local, "convert", "root", "--as-module", "shop", "--workspace", "prod")
    assert (complaint in said, TOKEN in said, local.state.exists()) == (True, False, False), said


def test_a_state_with_more_than_the_files_is_refused(local, tofu):
    tofu.configure(PET + 'resource "random_pet" "b" {}\n')
    tofu.apply()
    tofu.configure(PET)
    said = refusal(local, "convert", tofu.folder, "--as-module", "a", "--from-state", tofu.folder / "terraform.tfstate")
    assert "random_pet.b is in the state but not in the files" in said and records(local) == []


def test_records_of_several_instances_beside_a_resource(local, tofu):
    kennel = module("kennel", PET)
    one, two = instance(kennel, name="one"), instance(kennel, name="two")
    made = local.run("apply", [kennel, one, two, manifest("random", "Pet", "stray", **reads(one, prefix="it.id"))])
    said = refusal(local, "state", "export")
    assert "--instance Kennel/two -n default" in said and "--no-instances" in said
    assert list(ids(exported(local, "--no-instances"))) == ["random_pet.stray"]
    tofu.configure(PET)
    state = move_out(local, tofu, "--instance", "kennel/two")
    assert ids(state) == {"random_pet.a": made["two"]["outputs"]["id"]}

    assert "Module/kennel" in succeeds(local, "state", "list")
    [child] = json.loads(succeeds(local, "state", "show", "Kennel/one", "-o", "json"))["record"]["children"]
    assert "instance: Kennel/one" in succeeds(local, "state", "show", child["object"])
    assert "is ambiguous" in refusal(local, "state", "rm", "random_pet.a")
    assert succeeds(local, "state", "rm", "Kennel/one").count("Forgot") == 2
    assert len(records(local)) == 3
