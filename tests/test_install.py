"""Fetching providers from a registry and mirrors on loopback. No test here names a source on another host unless it
is offline or has a mirror."""

import hashlib
import json
import os
import re
import shutil
import stat
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, ROOT, VERSIONS, Bridge, condition, errors, manifest, provider, provider_binary
from harness.caller import Caller
from harness.chart import helm
from harness.openpgp import Key
from harness.process import run
from harness.registry import OTHER_SUM, PLATFORM, RESET, archive

RANDOM = VERSIONS["random"]
PET = manifest("random", "Pet", "rex")


def stub(name="dns", content=b"one", more=None):
    return archive({f"terraform-provider-{name}": content, "docs/LICENSE": b"free", **(more or {})})


@pytest.fixture(scope="module")
def real():
    binary = provider_binary("random")
    return archive({binary.name: binary.read_bytes()}, zipfile.ZIP_STORED)


def install(user, *words):
    result = user.call("provider", "install", *words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(user, *words):
    """The error of an install that must change nothing."""

    def files():
        return {path: path.read_bytes() for path in user.folder.rglob("*") if path.is_file()}

    before = files()
    result = user.call("provider", "install", *words)
    assert result.returncode == 1 and files() == before, result.stdout + result.stderr
    assert "hunter2" not in result.stderr and "\x1b" not in result.stderr
    return result.stderr


def run_tofu(user, source, *words):
    user.write("main.tf.json", json.dumps({"terraform": {"required_providers": {"dns": {"source": source}}}}))
    return run(BIN / "tofu", *words, cwd=user.folder, env=os.environ | user.env).stdout


def locked(user, source):
    return json.loads(user.lock.read_text())["providers"][source]["1.0.0"]


def listed(user, *flags):
    return json.loads(user.call("provider", "list", "-o", "json", *flags).stdout)["providers"]


def test_a_plan_fetches_the_real_provider_once_and_locks_it(user, registry, real):
    registry.publish("acme/random", RANDOM, real)
    registry.publish("acme/random", "4.0.0", stub("random"))
    source = f"{registry.host}/acme/random"
    stack = [provider("random", "~> 3.6", source=source), *(manifest("random", "Pet", name) for name in "abcd")]

    [problem] = errors(user.run("plan", stack, "--offline")["a"])
    assert "cache/plugins" in problem["message"] and "--offline" in problem["message"]
    assert not registry.requests

    assert {status["plan"]["action"] for status in user.run("plan", stack).values()} == {"Create"}
    assert f"signed by {registry.key.fingerprint}" in user.last.stderr
    assert registry.hits("package.zip") == 1 and not user.state.exists()

    # The lock file outranks a newer binary, and gives a bare name its source.
    user.write("cache/plugins/terraform-provider-random_v9.0.0", "")
    assert condition(user.run("apply", [PET], "--offline")["rex"], "Ready") == ("True", "Available")
    assert [(it["version"], it["locked"]) for it in listed(user)] == [(RANDOM, True), ("9.0.0", False)]
    assert re.search(rf"^{source} +{RANDOM} +yes +/", user.call("provider", "list").stdout, re.M)


@pytest.mark.parametrize("spelled", ["1.0.0", "v1.0.0"])
def test_opentofu_accepts_the_same_release_and_finds_the_same_hashes(user, registry, spelled):
    subkey = Key()
    package = registry.publish("acme/dns", "1.0.0", stub(more={"docs/": b""}), signer=subkey, spelled=spelled)
    package["signing_keys"]["gpg_public_keys"][0]["ascii_armor"] = registry.key.armored(subkey)
    source = f"{registry.host}/acme/dns"
    assert registry.key.fingerprint in install(user, source)
    run_tofu(user, source, "init")
    theirs = re.findall(r'"((?:h1|zh):.*?)"', (user.folder / ".terraform.lock.hcl").read_text())
    ours = locked(user, source)
    assert ours.pop("darwin_arm64") == [f"zh:{OTHER_SUM}"]
    assert {*ours[PLATFORM], f"zh:{OTHER_SUM}"} == set(theirs)


def test_the_lock_pins_the_version_and_refuses_a_changed_archive(user, registry):
    source = f"{registry.host}/acme/dns"
    registry.publish("acme/dns", "1.9.0", stub())
    assert "1.9.0" in install(user, source)
    for version in ["1.10.0", "1.11.0-rc1", "2.0.0"]:
        registry.publish("acme/dns", version, stub())
    assert "1.9.0 is already installed" in install(user, "--offline")

    (user.plugins / source / "1.9.0" / PLATFORM / "terraform-provider-dns").write_text("edited")
    assert "holds other files" in refusal(user, source)
    shutil.rmtree(user.plugins)
    registry.publish("acme/dns", "1.9.0", stub(content=b"two"))
    assert "not the one in the lock file" in refusal(user, source)

    [item] = json.loads(install(user, f"{source}@>= 1, < 2", "--upgrade", "-o", "json"))["providers"]
    assert (item["version"], item["fetched"]) == ("1.10.0", True)
    assert "its newest are 2.0.0, 1.11.0-rc1" in refusal(user, f"{source}@3")
    user.lock.write_text('{"version": 3}')
    assert "it has format 3" in refusal(user, source)


def test_nothing_that_fails_a_check_is_installed(user, registry):
    def release(name, **options):
        return registry.publish(f"acme/{name}", "1.0.0", stub(name), **options)

    release("tampered")
    registry.pages["/acme/tampered/1.0.0/package.zip"] = stub("tampered", b"two")
    release("stranger", signer=Key())
    release("resummed")
    registry.pages["/acme/resummed/1.0.0/sums"] += b"\n"
    release("garbled")
    registry.pages["/acme/garbled/1.0.0/sums.sig"] = b"<html>"
    release("revoked")["signing_keys"]["gpg_public_keys"][0]["ascii_armor"] = registry.key.armored(revoked=True)
    release("unlisted")["shasum"] = OTHER_SUM
    release("older").update(registry.publish("other/older", "0.1.0", stub("older")))
    release("vee").update(registry.publish("other/vee", "0.1.0", stub("vee"), spelled="v0.1.0"))
    release("keyless")["signing_keys"] = {"gpg_public_keys": None}
    release("plain")["download_url"] = f"http://{registry.host}/acme/plain/1.0.0/package.zip"
    release("downgraded")
    registry.pages["/acme/downgraded/1.0.0/latest"] = f"http://{registry.host}/package.zip"
    release("broken")
    registry.breaks["/acme/broken/1.0.0/package.zip"] = 99
    registry.pages["/v1/providers/acme/portal/versions"] = b"<html>"
    expected = {
        "tampered": "not the stated",
        "stranger": "does not match any valid key",
        "resummed": "does not match any valid key",
        "garbled": "signature on the sums is unreadable",
        "revoked": "does not match any valid key",
        "unlisted": "does not have the registry's sum",
        "older": "as version 1.0.0",
        "vee": "as version 1.0.0",
        "keyless": "--allow-unsigned",
        "plain": "only HTTPS",
        "downgraded": "scheme is not allowed",
        "broken": "broke off",
        "portal": "not the JSON",
        "absent": "no such provider",
    }
    complaints = refusal(user, *(f"{registry.host}/acme/{name}" for name in expected))
    for name, complaint in expected.items():
        assert re.search(rf"cannot install \S+/{name}: .*{complaint}", complaints), complaints

    registry.breaks["/acme/broken/1.0.0/package.zip"] = 1
    assert "signed by" in install(user, f"{registry.host}/acme/broken")
    assert "unsigned" in install(user, f"{registry.host}/acme/keyless", "--allow-unsigned")
    del user.env["SSL_CERT_FILE"]
    complaint = refusal(user, f"{registry.host}/acme/absent")
    assert "certificate" in complaint and "trying again" not in complaint


@pytest.mark.parametrize("fault", [429, 500, 503, RESET])
def test_every_request_survives_a_passing_failure(user, registry, fault):
    registry.publish("acme/dns", "1.0.0", stub())
    registry.faults = {path: [fault] for path in registry.pages}
    assert "signed by" in install(user, f"{registry.host}/acme/dns")
    assert not any(registry.faults.values())


def test_a_registry_sets_the_pause_within_reason_and_is_not_asked_for_ever(user, registry):
    source, listing = f"{registry.host}/acme/dns", "/v1/providers/acme/dns/versions"
    registry.publish("acme/dns", "1.0.0", stub())
    registry.faults[listing], registry.retry_after = [403], None
    assert "403 Forbidden; give a token" in refusal(user, source)
    registry.faults[listing], registry.retry_after = [502] * 9, "86400"
    assert "502 Bad Gateway" in refusal(user, source)
    assert registry.hits(listing) == 1 + 3

    registry.faults[listing], registry.retry_after = [429], "3"
    registry.breaks["/acme/dns/1.0.0/sums"] = 1
    result = user.call("provider", "install", source)
    assert result.returncode == 0 and "429 Too Many Requests; trying again in 3s" in result.stderr


def test_a_registrys_warnings_are_shown_whether_or_not_it_has_a_version(user, registry):
    source = f"{registry.host}/acme/dns"
    registry.publish("acme/dns", "1.0.0", stub())
    registry.pages["/v1/providers/acme/dns/versions"]["warnings"] = ["Archived.\nUse other/dns.", "\x1b[2J"]
    warning = f"warning: the registry says of {source}: Archived. Use other/dns.\n"
    assert warning in refusal(user, f"{source}@2")
    result = user.call("provider", "install", source, "-o", "json")
    assert warning in result.stderr and json.loads(result.stdout)["providers"][0]["fetched"]


def test_a_hostile_archive_is_refused_though_it_is_signed(user, registry):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16

    def claiming(size, name):
        """An archive whose directory states this size for both files."""
        content = bytearray(stub(name, b"0" * 1000))
        for header in re.finditer(b"PK\x01\x02", bytes(content)):
            struct.pack_into("<I", content, header.start() + 24, size)
        return bytes(content)

    cases = {
        "climbing": (stub("climbing", more={"../../../../escaped": b""}), "leads out"),
        "absolute": (stub("absolute", more={str(user.folder / "escaped"): b""}), "leads out"),
        "link": (stub("link", more={link: b".."}), "is a link"),
        "escape": (stub("escape", more={"\x1b[2J": b""}), "control character"),
        "twice": (stub("twice", more={"./docs/LICENSE": b""}), "exists"),
        "bomb": (claiming(10, "bomb"), "cannot unpack"),
        "huge": (claiming(2**32 - 2, "huge"), "more than 4 GiB"),
        "empty": (stub("other"), "has no file terraform-provider-empty"),
        "text": (b"not a zip", "cannot unpack"),
    }
    for name, (content, _) in cases.items():
        registry.publish(f"acme/{name}", "1.0.0", content)
    complaints = refusal(user, *(f"{registry.host}/acme/{name}" for name in cases))
    for name, (_, complaint) in cases.items():
        assert re.search(rf"cannot install \S+/{name}: .*{complaint}", complaints), complaints


def test_installs_at_once_lose_nothing(user, registry):
    names = ["a", "b", "c"]
    for name in names:
        registry.publish(f"acme/{name}", "1.0.0", stub(name))
    folders = "--plugin-dir", "first", "--plugin-dir", "second"
    runs = [user.start("provider", "install", f"{registry.host}/acme/{name}", *folders) for name in names * 2]
    assert [process.wait(90) for process in runs] == [0] * 6, runs[0].output()
    assert [(it["name"], it["locked"]) for it in listed(user, "--plugin-dir", "first")] == [(it, True) for it in names]
    assert os.listdir(user.folder / "first") == [registry.host]


def login(token):
    return json.dumps({"credentials": {"HOST": {"token": token}, "example.com": {"token": "other"}}})


def block(token):
    return f'disable_checkpoint = true\ncredentials "HOST" {{\n  token = "{token}"\n}}\n'


SAVED = ".terraform.d/credentials.tfrc.json"
LOGINS = {
    "variable": ({"TF_TOKEN_127_0_0_1:PORT": "right"}, {SAVED: login("wrong")}),
    "mixed variable": ({"TF_TOKEN_127.0_0.1:PORT": "right"}, {}),
    "login": ({}, {SAVED: login("right"), ".tofurc": block("wrong")}),
    "tofurc": ({}, {".tofurc": block("right"), ".terraformrc": block("wrong")}),
    "terraformrc": ({}, {".terraformrc": block("right")}),
    "folder": ({}, {".terraform.d/work.tfrc": block("right"), SAVED: login("wrong")}),
    "xdg login": ({"XDG_CONFIG_HOME": "FOLDER/xdg"}, {"xdg/opentofu/credentials.tfrc.json": login("right")}),
    "xdg tofurc": ({"XDG_CONFIG_HOME": "FOLDER/xdg"}, {"xdg/opentofu/tofurc": block("right")}),
    "named file": ({"TF_CLI_CONFIG_FILE": "FOLDER/ci.tfrc"}, {"ci.tfrc": login("right"), SAVED: login("wrong")}),
}


@pytest.mark.parametrize("way", LOGINS)
def test_the_token_is_opentofus_and_goes_to_the_api_but_not_to_downloads(user, registry, way):
    source, (variables, files) = f"{registry.host}/acme/dns", LOGINS[way]
    registry.publish("acme/dns", "1.0.0", stub())
    for name, value in variables.items():
        user.env[name.replace("PORT", registry.host.split(":")[1])] = value.replace("FOLDER", str(user.folder))
    for name, text in files.items():
        user.write(name, text.replace("HOST", registry.host))
    for client in (lambda: install(user, source), lambda: run_tofu(user, source, "init")):
        registry.requests.clear()
        client()
        sent = {(path.startswith("/acme/"), token) for path, token in registry.requests}
        assert sent == {(False, "Bearer right"), (True, None)}


def test_a_broken_login_file_is_named_and_not_quoted(user, registry):
    registry.publish("acme/dns", "1.0.0", stub())
    user.write(SAVED, login("hunter2")[:-1])
    user.write(".tofurc", block('hunter2" "'))
    result = user.call("provider", "install", f"{registry.host}/acme/dns")
    assert result.returncode == 0 and "hunter2" not in result.stderr
    assert f"{SAVED}: it is not valid JSON" in result.stderr and ".tofurc: it is not valid HCL" in result.stderr


@pytest.mark.parametrize("names", [["docs/", "terraform-provider-dns"], ["./", "./terraform-provider-dns", "./docs/é"]])
def test_a_mirror_made_by_opentofu_hashes_the_entries_of_an_archive(user, registry, names):
    source = f"{registry.host}/acme/dns"
    registry.publish("acme/dns", "1.0.0", archive({name: b"" if name.endswith("/") else b"x" for name in names}))
    install(user, source)
    from_registry = user.lock.read_text()
    [unpacked] = [it for it in locked(user, source)[PLATFORM] if it.startswith("h1:")]
    run_tofu(user, source, "providers", "mirror", "mirror")
    for path in (user.folder / "mirror" / source).iterdir():
        registry.pages[f"/mirror/{source}/{path.name}"] = path.read_bytes()
    [stated] = json.loads(registry.pages[f"/mirror/{source}/1.0.0.json"])["archives"][PLATFORM]["hashes"][:1]
    assert stated.startswith("h1:") and stated != unpacked
    network = "--mirror", f"https://{registry.host}/mirror"

    def lock_of(*hashes):
        return json.dumps({"version": 1, "providers": {source: {"1.0.0": {PLATFORM: hashes}}}})

    for lock in (lock_of(), lock_of(stated), lock_of(unpacked), from_registry):
        shutil.rmtree(user.plugins)
        user.lock.write_text(lock)
        assert "Installed" in install(user, source, *network)
        assert "already installed" in install(user, "--offline")
        assert os.access(listed(user)[0]["path"], os.X_OK)
    assert user.lock.read_text() == from_registry

    shutil.rmtree(user.plugins)
    user.lock.unlink()
    registry.pages[f"/mirror/{source}/terraform-provider-dns_1.0.0_{PLATFORM}.zip"] = stub()
    assert "not the stated" in refusal(user, source, *network)


def test_mirrors_stand_in_for_the_registry(user, registry):
    source, file = f"{registry.host}/acme/dns", f"terraform-provider-dns_1.0.0_{PLATFORM}.zip"
    packed = user.write(f"packed/{source}/{file}", "")
    packed.write_bytes(stub())
    zipfile.ZipFile(packed).extractall(user.folder / "unpacked" / source / "1.0.0" / PLATFORM)
    entry = {"url": file, "hashes": ["h1:wrong"]}
    registry.pages |= {
        f"/mirror/{source}/index.json": {"versions": {"1.0.0": {}}},
        f"/mirror/{source}/1.0.0.json": {"archives": {PLATFORM: entry}},
        f"/mirror/{source}/{file}": stub(),
    }
    network = f"https://{registry.host}/mirror"
    assert "not the stated" in refusal(user, source, "--mirror", network)
    assert "mirror typo: there is no such folder" in refusal(user, source, "--mirror", "typo")
    assert "--offline" in refusal(user, source, "--mirror", network, "--offline")
    assert "https://" in refusal(user, source, "--mirror", f"http://{registry.host}/mirror")
    entry["hashes"] = [f"zh:{hashlib.sha256(stub()).hexdigest()}"]
    registry.faults = {path: [503] for path in registry.pages if path.startswith("/mirror/")}
    assert "matches the mirror's hash" in install(user, source, "--mirror", "typo", "--mirror", network)
    for folder in ["packed", "unpacked"]:
        shutil.rmtree(user.plugins)
        assert "matches the lock file" in install(user, source, "--mirror", folder, "--offline")
        assert os.access(listed(user)[0]["path"], os.X_OK)
    shutil.rmtree(user.plugins)
    packed.rename(packed.with_name(file.replace("_1", "_v1")))
    assert "matches the lock file" in install(user, source, "--mirror", "packed", "--offline")
    assert registry.hits("/mirror/") == len(registry.requests)


def test_the_sidecar_fetches_only_what_its_operator_allows(binary, registry, real):
    for namespace in ["acme", "other"]:
        registry.publish(f"{namespace}/random", RANDOM, real)
    with Bridge() as bridge:
        bridge.flags = ["--cache-dir", str(bridge.folder / "cache")]
        bridge.env |= registry.env
        bridge.start_sidecar()

        def crds(source, version=RANDOM):
            caller = Caller(bridge.address)
            item = provider("random", version, source=f"{registry.host}/{source}")
            first, *_ = caller.api.GetCrds(caller.pb.GetCrdsRequest(provider=json.dumps(item)))
            return first.binary.version or json.loads(first.problems)[0]["message"]

        assert "no --allow-source names" in crds("acme/random")
        bridge.restart_sidecar("--allow-source", f"{registry.host}/acme/*")
        assert "no --allow-source names" in crds("other/random")
        for source in ["acme/../other/random", "acme/%2e%2e%2fother%2frandom", "acme/..\\other\\random"]:
            assert "is not a provider source" in crds(source)
        assert "neither a version" in crds("acme/random", f"../../other/random/{RANDOM}")
        assert not registry.requests

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(crds, ["acme/random"] * 4)) == {RANDOM}
        assert registry.hits("package.zip") == 1
        assert all("no such provider" in crds("acme/absent") for _ in range(3))
        assert registry.hits("absent") == 1 and not list(bridge.folder.rglob("tfbridge.lock"))


def test_the_chart_allows_only_the_sources_in_its_values():
    def flags(**plugins):
        values = {"image": {"repository": "localhost/tfbridge"}, "plugins": plugins}
        return re.findall(r'--allow-source=([^"]*)', helm("template", ROOT / "deploy/chart", values=values).stdout)

    assert flags() == []
    assert flags(allowSources=["hashicorp/aws", "*.example.com/a/*"]) == ["hashicorp/aws", "*.example.com/a/*"]
