"""The files of a release, from the binary and the image under test."""

import os
import re
import tarfile

import yaml

from docker_node import docker
from harness import BIN, ROOT
from harness.chart import helm
from harness.process import run


def test_a_release_has_every_file_and_each_works(pytestconfig, images, tmp_path):
    dist, env = tmp_path / "dist", os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    run(ROOT / "scripts/dist.sh", dist, pytestconfig.getoption("static"), images.bridge, env=env)
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=dist).stdout
    assert checked.count(": OK") == len(list(dist.iterdir())) - 1 == 4

    [image], [chart], [manifests] = dist.glob("*-image.tar.gz"), dist.glob("*.tgz"), dist.glob("*.yaml")
    name = image.name.removesuffix("-image.tar.gz")
    with tarfile.open(dist / f"{name}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert len([it for it in (tmp_path / name / "completions").iterdir() if "tfbridge" in it.read_text()]) == 3
    version = yaml.safe_load(helm("show", "chart", chart).stdout)["appVersion"]
    said = run(tmp_path / name / "tfbridge", "--version").stdout.strip()
    assert re.fullmatch(rf"tfbridge {version} \([0-9a-f]{{7,}}\)", said)
    assert f"localhost/tfbridge:{version}" in manifests.read_text()

    assert images.bridge in docker("load", "--input", image)
    assert docker("run", "--rm", "--network=none", "--read-only", images.bridge, "--version") == said
    assert docker("inspect", "--format={{.Config.User}}", images.bridge) == "65532:65532"
