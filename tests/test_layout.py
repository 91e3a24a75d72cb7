"""The modules of src/ import each other only in the order of docs/contributing/architecture.md."""

import re
from pathlib import Path

import pytest

from harness import ROOT

SRC = ROOT / "src"
PURE = ["value", "schema", "expression", "statefile", "source", "status", "import_id", "manifest", "crd"]
PURE += ["claim", "graph", "plan", "terraform", "module"]
DRIVERS = ["runner", "sidecar", "controller"]
LAYERS = [*PURE, "system", "telemetry", "install", "plugin", "engine", "cluster", "store", *DRIVERS]
LAYERS += ["ui", "compat", "cli", "simulation"]
STEPS = ["record", "resolve", "observe", "import", "plan", "apply", "verbs"]
FILES = r"std::(fs|env|process)\b|\b(fs|env)::\w|\bFile::(open|create)"


def code(file):
    """Without comments, strings and unit tests."""
    text = "" if file.name == "tests.rs" else file.read_text(encoding="utf-8")
    text = re.split(r"^#\[cfg\(test\)\]\n(?:#.*\n)*mod \w+ \{", text, flags=re.M)[0]
    return re.sub(r"""//[^\n]*|r#".*?"\#|'(?:\\.|[^\\'])'|"(?:\\.|[^\\"])*\"""", " ", text, flags=re.S)


def paths(tree):
    """Each path of a `use` tree, as a list of names."""
    open_groups, path = [[]], []
    for token in re.findall(r"\w+|[{},]", tree + ","):
        if token == "{":
            open_groups.append(open_groups[-1] + path)
        elif token not in ",}":
            path.append(token)
            continue
        elif path:
            yield open_groups[-1] + path
        path = []
        if token == "}":
            open_groups.pop()


def imports(file):
    """The paths within the crate that a file names, from the root."""
    own = [part for part in file.relative_to(SRC).with_suffix("").parts if part != "mod"]
    for tree in re.findall(r"\buse ((?:crate|super)::[^;]*);|\b((?:crate|super)(?:::\w+)+)", code(file)):
        for path in paths("".join(tree)):
            ups = path.count("super")
            yield own[: len(own) - ups] + path[ups:] if ups else path[1:]


def sources(folder):
    files = sorted((SRC / folder).rglob("*.rs"))
    assert files
    return files


def mentions(folder, pattern):
    return [str(file.relative_to(SRC)) for file in sources(folder) if re.search(pattern, code(file))]


def test_a_use_tree_is_read_whole():
    assert list(paths("crate::{a::{self, B}, c}")) == [["crate", "a", "self"], ["crate", "a", "B"], ["crate", "c"]]
    assert ["engine", "observe", "read"] in list(imports(SRC / "engine/observe/claims.rs"))


def test_every_folder_has_its_place_here_and_in_the_docs():
    assert sorted(LAYERS) == sorted(path.name for path in SRC.iterdir() if path.is_dir())
    table = (ROOT / "docs/contributing/architecture.md").read_text(encoding="utf-8")
    rows = "".join(line.split("|")[2] for line in table.splitlines() if line.startswith("|"))
    assert re.findall(r"`(\w+)/`", rows) == LAYERS


@pytest.mark.parametrize("folder", LAYERS)
def test_a_folder_imports_only_those_before_it(folder):
    later = LAYERS[LAYERS.index(folder) + 1 :]
    assert {(file.name, path[0]) for file in sources(folder) for path in imports(file) if path[0] in later} == set()


@pytest.mark.parametrize("step", STEPS)
def test_a_step_of_the_engine_uses_only_those_before_it(step):
    later = [["engine", name] for name in STEPS[STEPS.index(step) + 1 :]]
    assert [file.name for file in sources(Path("engine", step)) for path in imports(file) if path[:2] in later] == []


@pytest.mark.parametrize("folder", PURE)
def test_pure_code_knows_no_runtime_file_or_environment(folder):
    assert mentions(folder, rf"\b(tokio|tonic|kube|k8s_openapi)::|Timestamp::now|{FILES}") == []


def test_the_engine_knows_no_cluster_file_or_date():
    assert mentions("engine", rf"\b(kube|k8s_openapi)::|Timestamp::now|{FILES}") == []


@pytest.mark.parametrize("folder", ["engine", *DRIVERS])
def test_the_engine_and_the_drivers_print_nothing(folder):
    assert mentions(folder, r"\be?print(ln)?!|\bstd(out|err)\(") == []


def test_each_driver_imports_only_the_one_that_it_calls():
    found = {(folder, path[0]) for folder in DRIVERS for file in sources(folder) for path in imports(file)}
    assert {(a, b) for a, b in found if a != b and b in DRIVERS} == {("controller", "sidecar"), ("sidecar", "runner")}
