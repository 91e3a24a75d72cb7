"""The README's first plan, and the tutorial.

The tutorial's own commands, in one shell, must print what the page shows.

A `yaml` block whose first line is `# NAME` is a file to save. In a `console` block, a line that starts with `$ ` is a
command, and the lines up to the next are its output, in which `...` stands for anything. The one `sh` block builds the
binary, which is under test already. A mirror folder stands in for the registry.
"""

import os
import re
import shlex
import shutil
import zipfile

from harness import PLUGINS, ROOT, VERSIONS, Scratch, provider_binary
from harness.network import NO_PROXY
from harness.process import run
from harness.registry import archive

PAGE = ROOT / "docs/start/tutorial.md"
PLAN_ID = r"\b[0-9a-f]{12}\b"
# What differs from run to run, and the text that stands for it on both sides of a comparison.
VARYING = {
    r"shop(-[a-z]+){3}": "<long name>",
    r"shop(-[a-z]+){2}": "<name>",
    PLAN_ID: "<id>",
    r"\(\d+\.\ds\)": "<time>",
}


def test_the_readme_gets_to_a_first_plan_with_no_lab(binary, registry):
    install, first = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S)[
        1
    ].splitlines()[:2]
    assert install.startswith("cargo install")
    for name in ("random", "time", "tls"):
        file = provider_binary(name)
        registry.publish(
            f"hashicorp/{name}", VERSIONS[name], archive({file.name: file.read_bytes()}, zipfile.ZIP_STORED)
        )
    with Scratch() as checkout:
        shutil.copytree(ROOT / "examples", checkout.folder / "examples")
        env = {"PATH": f"{binary.parent}:{os.defpath}", "HOME": str(checkout.folder)}
        env |= {"NO_PROXY": NO_PROXY} | registry.env | registry.as_default
        assert "Plan: 4 to create." in run("sh", "-c", first, cwd=checkout.folder, env=env).stdout
    assert registry.hits("package.zip") == 3


def blocks(language):
    return re.findall(rf"^```({language})\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M)


def steps():
    """Each command with the output that the page shows for it."""
    for language, text in blocks("yaml|console"):
        if language == "yaml":
            name = re.match(r"# (\S+)\n", text)[1]
            yield f"printf %s {shlex.quote(text)} > {name}", ""
        else:
            for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                yield tuple(step.split("\n", 1))


def steady(text):
    for pattern, stand_in in VARYING.items():
        text = re.sub(pattern, stand_in, text)
    return text


def shows(shown, printed):
    """A line of `...` matches any lines, and ` ... ` matches within one line."""
    lines = [
        r"(?:.*\n)*" if line == "...\n" else " .* ".join(map(re.escape, line.split(" ... ")))
        for line in steady(shown).splitlines(keepends=True)
    ]
    return re.fullmatch("".join(lines), steady(printed))


class Terminal(Scratch):
    """Keeps the working folder and `$?` from one command to the next, as the reader's shell does."""

    def __init__(self, binary):
        super().__init__()
        for link, target in [
            ("bin/tfbridge", binary),
            ("mirror/registry.opentofu.org", PLUGINS[0] / "registry.terraform.io"),
        ]:
            (self.folder / link).parent.mkdir()
            (self.folder / link).symlink_to(target)
        self.env = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "TFBRIDGE_OFFLINE": "1",
            "TFBRIDGE_MIRROR": str(self.folder / "mirror"),
        }
        self.cwd, self.status = str(self.folder), 0

    def enter(self, command):
        script = f'exec 2>&1; (exit {self.status}); {command}\nstatus=$?; printf "\\0%s" "$PWD"; exit $status'
        result = run("bash", "-c", script, check=False, cwd=self.cwd, env=self.env)
        printed, self.cwd = result.stdout.split("\0")
        self.status = result.returncode
        return printed


def test_the_commands_print_what_the_page_shows(binary):
    all_steps, plan_ids = list(steps()), {}
    assert any("--approve" in command for command, _ in all_steps)
    following = [command for command, _ in all_steps[1:]]
    with Terminal(binary) as terminal:
        for (command, shown), then in zip(all_steps, [*following, None], strict=True):
            # The reader copies the plan id from their own output.
            printed = terminal.enter(re.sub(PLAN_ID, lambda found: plan_ids[found[0]], command))
            assert shows(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
            assert terminal.status == 0 or then == "echo $?", f"$ {command}\nfailed, and the page does not say so"
            plan_ids.update(zip(re.findall(PLAN_ID, shown), re.findall(PLAN_ID, printed), strict=False))


def test_the_only_command_that_is_not_run_is_the_readmes_install():
    [(_, install)] = blocks("sh")
    assert install.strip() in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_guide_to_modules_has_a_file_that_runs(binary):
    guide = (ROOT / "docs/guides/modules.md").read_text(encoding="utf-8")
    [text] = re.findall(r"^```yaml\n(# litter.yaml\n.*?)^```", guide, re.S | re.M)
    with Terminal(binary) as terminal:
        terminal.write("litter.yaml", text)
        assert "Done: 3 created." in terminal.enter("tfbridge apply litter.yaml --yes")
        terminal.write("litter.yaml", text.replace(", fido", ""))
        [plan_id] = set(re.findall(rf"--approve ({PLAN_ID})", terminal.enter("tfbridge apply litter.yaml --yes")))
        assert "1 deleted" in terminal.enter(f"tfbridge apply litter.yaml --yes --approve {plan_id}")
