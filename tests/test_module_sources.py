"""Module blocks whose packages come from a loopback registry, Git, an archive or `tofu init`."""

import json
import os
import shutil

import pytest

from harness import BIN
from harness.process import run
from harness.registry import archive


def module(word):
    return f'output "word" {{\n  value = "{word}"\n}}\n'


def calling(source, version=None):
    constraint = f'  version = "{version}"\n' if version else ""
    return f'module "m" {{\n  source = "{source}"\n{constraint}}}\noutput "word" {{\n  value = module.m.word\n}}\n'


@pytest.fixture
def registry(registry):
    registry.pages["/.well-known/terraform.json"] = {"modules.v1": "/v1/modules/"}
    return registry


def publish(registry, version, files):
    """Adds or replaces a release of acme/words/any, and returns its source."""
    folder = "/v1/modules/acme/words/any"
    versions = registry.pages.setdefault(f"{folder}/versions", {"modules": [{"versions": []}]})["modules"][0][
        "versions"
    ]
    if {"version": version} not in versions:
        versions.append({"version": version})
    registry.pages[f"{folder}/{version}/download"] = {"location": f"/files/{version}.zip"}
    registry.pages[f"/files/{version}.zip"] = archive({name: text.encode() for name, text in files.items()})
    return f"{registry.host}/acme/words/any"


def commit(user, files):
    """Commits to the branch `main` of one repository, and returns its source."""
    for name, text in files.items():
        user.write(f"repository/{name}", text)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=m"]):
        run(*git, *words, cwd=user.folder / "repository", env=os.environ | user.env)
    return f"git::file://{user.folder}/repository"


def word(user, *flags):
    result = user.call("apply", ".", "--yes", "-o", "json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["outputs"]["word"]["value"]


def refusal(user, *flags):
    result = user.call("plan", ".", *flags)
    assert result.returncode == 1, result.stdout + result.stderr
    return " ".join((result.stdout + result.stderr).split())


def test_a_registry_module_is_pinned_until_an_upgrade(user, registry):
    source = publish(registry, "1.0.0", {"main.tf": module("one")})
    publish(registry, "2.0.0", {"main.tf": module("too new")})
    user.write("main.tf", calling(source, "~> 1.0"))
    assert word(user) == "one"
    lock = json.loads(user.lock.read_text())
    assert (lock["version"], [(pin["source"], pin["version"]) for pin in lock["modules"]]) == (2, [(source, "1.0.0")])

    publish(registry, "1.1.0", {"main.tf": module("two")})
    registry.requests.clear()
    assert word(user) == "one" and registry.requests == []
    assert word(user, "--upgrade-modules") == "two"
    assert word(user, "--offline") == "two"


def test_a_release_that_changed_is_refused(user, registry):
    user.write("main.tf", calling(publish(registry, "1.0.0", {"main.tf": module("one")})))
    assert word(user) == "one"
    publish(registry, "1.0.0", {"main.tf": module("forged")})
    shutil.rmtree(user.cache)
    before = user.lock.read_text()
    assert "version 1.0.0 has changed since it was pinned" in refusal(user)
    assert user.lock.read_text() == before


def test_the_token_goes_to_the_registry_and_not_with_the_archive(user, registry):
    user.write("main.tf", calling(publish(registry, "1.0.0", {"main.tf": module("one")})))
    user.write(".tofurc", f'credentials "{registry.host}" {{\n  token = "hunter2"\n}}\n')
    assert word(user) == "one"
    sent = {path.rpartition("/")[2]: token for path, token in registry.requests}
    assert sent == {**dict.fromkeys(["terraform.json", "versions", "download"], "Bearer hunter2"), "1.0.0.zip": None}


def test_an_archive_is_fetched_once_and_then_serves_offline(user, registry):
    publish(registry, "1.0.0", {"outer/main.tf": calling("../inner"), "inner/main.tf": module("one")})
    source = f"https://{registry.host}/files/1.0.0.zip//outer?grant=hunter2"
    user.write("main.tf", calling(source) + f'module "again" {{\n  source = "{source}"\n}}\n')
    assert "--offline is set" in refusal(user, "--offline") and registry.requests == []
    assert word(user) == "one"
    assert word(user, "--offline") == "one"
    assert registry.hits("/files/") == 1 and "hunter2" not in user.lock.read_text()


def test_a_branch_moves_only_with_an_upgrade(user):
    user.write("main.tf", calling(commit(user, {"sub/main.tf": module("one")}) + "//sub?ref=main"))
    assert word(user) == "one"
    commit(user, {"sub/main.tf": module("two")})
    assert word(user) == "one"
    shutil.rmtree(user.cache)
    assert "--upgrade-modules" in refusal(user)
    assert word(user, "--upgrade-modules") == "two"


def test_git_is_reached_over_https_and_ssh(user, registry):
    commit(user, {"main.tf": module("one")})
    store = user.folder / "repository/.git"
    run("git", "update-server-info", cwd=store)
    files = [path for path in store.rglob("*") if path.is_file()]
    registry.pages |= {f"/words.git/{path.relative_to(store)}": path.read_bytes() for path in files}
    # It stands in for ssh, and runs the remote command here.
    ssh = user.write("ssh.sh", 'for last; do :; done\nexec sh -c "$last"\n')
    user.env |= {"GIT_SSL_CAINFO": registry.env["SSL_CERT_FILE"], "GIT_SSH_COMMAND": f"sh {ssh}"}
    user.env["GIT_SSH_VARIANT"] = "simple"
    for source in (f"git::https://{registry.host}/words.git", f"git@127.0.0.1:{user.folder}/repository?ref=main"):
        user.write("main.tf", calling(source))
        assert word(user) == "one"
    assert len(json.loads(user.lock.read_text())["modules"]) == 2


def test_a_package_cannot_reach_out_of_itself(user, registry):
    user.write("main.tf", calling(publish(registry, "1.0.0", {"main.tf": module("one"), "../escaped": ""})))
    assert "leads out of the package" in refusal(user)
    assert list(user.folder.rglob("escaped")) == [] and not user.lock.exists()


@pytest.mark.parametrize("data_dir", [".terraform", "elsewhere"])
def test_what_tofu_init_installed_is_used_in_place(user, registry, data_dir):
    inner = commit(user, {"sub/main.tf": module("${path.module}")})
    source = publish(registry, "1.0.0", {"main.tf": calling(f"{inner}//sub?ref=main")})
    user.write("main.tf", calling(source, "~> 1.0"))
    if data_dir != ".terraform":
        user.env["TF_DATA_DIR"] = data_dir
    run(BIN / "tofu", "init", cwd=user.folder, env=os.environ | user.env)
    shutil.rmtree(user.folder / "repository")
    registry.requests.clear()
    assert word(user) == f"{data_dir}/modules/m.m/sub"
    assert registry.requests == [] and not user.lock.exists()

    publish(registry, "2.0.0", {"main.tf": module("two")})
    user.write("main.tf", calling(source, "~> 2.0"))
    assert word(user) == "two"


def test_a_source_that_only_tofu_fetches_says_so(user, registry):
    user.write("main.tf", calling(f"oci://{registry.host}/words"))
    assert "tofu init" in refusal(user) and registry.requests == []


def test_a_root_becomes_a_module_only_with_the_code_that_it_ran(user, registry):
    def release(version, word):
        text = f'resource "terraform_data" "it" {{ input = "{word}" }}\n' + module("${terraform_data.it.output}")
        return publish(registry, version, {"main.tf": calling("./inner"), "inner/main.tf": text})

    source = release("1.0.0", "one")
    user.write("main.tf", calling(source, "~> 1.0"))
    for words in (["init"], ["apply", "-auto-approve"]):
        run(BIN / "tofu", *words, cwd=user.folder, env=os.environ | user.env)
    release("1.1.0", "two")
    convert = "convert", ".", "--as-module", "shop", "--from-state", "terraform.tfstate"
    result = user.call(*convert)
    assert (result.returncode, "module.m.module.m: the Module would fetch other code" in result.stderr) == (1, True)

    user.write("main.tf", calling(source, "1.0.0"))
    result = user.call(*convert)
    assert (result.returncode, "--allow-module" in result.stderr) == (0, True), result.stderr
    assert user.call("plan", user.write("out/stack.yaml", result.stdout), "--detailed-exitcode").returncode == 0
