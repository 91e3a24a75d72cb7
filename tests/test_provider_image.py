"""`provider image`. `make e2e` loads its images into an engine, and runs them in pods."""

import hashlib
import json
import tarfile

import pytest

from harness.local import succeeds
from harness.process import run
from harness.registry import PLATFORM, archive


@pytest.fixture
def dns(registry):
    for version in ("1.0.0", "2.0.0"):
        registry.publish(
            "acme/dns", version, archive({"terraform-provider-dns": version.encode(), "docs/LICENSE": b""})
        )
    return f"{registry.host}/acme/dns"


def unpack(file, root):
    """Follows the descriptors from the index, checks each, and returns the image's digest and its configuration."""
    with tarfile.open(file) as image:

        def blob(descriptor):
            member = image.getmember(f"blobs/{descriptor['digest'].replace(':', '/')}")
            digest = hashlib.file_digest(image.extractfile(member), "sha256").hexdigest()
            assert (f"sha256:{digest}", member.size) == (descriptor["digest"], descriptor["size"])
            return image.extractfile(member)

        assert json.load(image.extractfile("oci-layout")) == {"imageLayoutVersion": "1.0.0"}
        [entry] = json.load(image.extractfile("index.json"))["manifests"]
        manifest = json.load(blob(entry))
        for layer in manifest["layers"]:
            with tarfile.open(fileobj=blob(layer)) as files:
                assert all(member.mode in (0o644, 0o755) and member.uid == 0 for member in files)
                files.extractall(root, filter="data")
        config = json.load(blob(manifest["config"]))
    assert config["rootfs"]["diff_ids"] == [layer["digest"] for layer in manifest["layers"]]
    return entry["digest"], config["config"]


def test_it_has_every_locked_version_and_installs_them_by_itself(user, dns, registry):
    for version in ("1.0.0", "2.0.0"):
        succeeds(user, "provider", "install", f"{dns}@{version}")
    written = json.loads(succeeds(user, "provider", "image", "--tag", "example.com/providers:1", "-o", "json"))
    assert [it["version"] for it in written["providers"]] == ["1.0.0", "2.0.0"]
    root, plugins = user.folder / "root", user.folder / "filled"
    digest, config = unpack(user.folder / "providers.tar", root)
    assert (digest, config["User"], written["image"]) == (written["digest"], "65532:65532", "example.com/providers:1")

    command = [word.replace("/.tfbridge", f"{root}/.tfbridge") for word in config["Entrypoint"]]
    command[command.index("--mirror=/")] = f"--mirror={root}"
    for _restart in range(2):
        run(*command, f"--plugin-dir={plugins}", env={})
    for folder in (root, plugins):
        assert (folder / dns / "1.0.0" / PLATFORM / "terraform-provider-dns").read_text() == "1.0.0"

    # Another machine, with nothing but the lock file.
    user.flags[1] = "other-cache"
    again = json.loads(succeeds(user, "provider", "image", "--tag", "example.com/providers:1", "-o", "json"))
    assert again["digest"] == digest and registry.hits("package.zip") == 4


def test_a_mistake_leaves_no_file(user, dns):
    for words, complaint in [
        ([], "no provider is locked yet"),
        ([f"{dns}@3.0.0"], "cannot install"),
        ([dns, "--tag", "Providers"], "lower case"),
        ([dns, "--file", "absent/providers.tar"], "cannot write absent/providers.tar"),
    ]:
        result = user.call("provider", "image", *words)
        assert result.returncode == 1 and complaint in result.stderr, result.stderr
    (user.plugins / dns / "2.0.0" / PLATFORM / "terraform-provider-dns").write_text("changed")
    assert "other files than the package" in user.call("provider", "image").stderr
    assert not list(user.folder.glob("*.tar")) + list(user.folder.glob(".tmp*"))
