"""The local runner's prompt, signals and lock, and a state folder that fails in the middle of an apply."""

import json
import os
import pty
import re
import shutil
import signal

import pytest

from harness import HeldCreate, condition, manifest, reads


def pet(name, length=2, **spec):
    return manifest("random", "Pet", name, {"length": length}, **spec)


def sleep(name, duration, **spec):
    return manifest("time", "Sleep", name, {"createDuration": duration}, **spec)


def actions(local, stack):
    return {name: status["plan"]["action"] for name, status in local.run("plan", stack).items()}


def start_sleeping(local, stack):
    process = local.start("apply", local.stack(stack), "--yes")
    process.until("the create to start", lambda: "Sleep/slow: creating" in process.output())
    return process


def start_held(local, create, stack):
    process = local.start("apply", local.stack(stack), "--yes")
    create.wait_until_held()
    return process


@pytest.fixture
def keyboard():
    typed, terminal = pty.openpty()
    yield typed, terminal
    os.close(typed)
    os.close(terminal)


def converse(local, keyboard, verb, stack, answers):
    typed, terminal = keyboard
    (local.folder / "tfbridge.log").write_text("")
    process = local.start(verb, local.stack(stack), stdin=terminal)
    for question, answer in answers:
        process.until(question, lambda question=question: question in process.output())
        os.write(typed, answer)
    return process.wait()


def test_the_prompt_asks_about_each_waiting_plan(local, keyboard):
    stack = [pet("a"), pet("b"), pet("never")]
    assert converse(local, keyboard, "apply", stack, [("Apply these changes?", b"\n")]) == 1
    assert set(actions(local, stack).values()) == {"Create"}
    assert converse(local, keyboard, "apply", stack, [("Apply these changes?", b"yes\n")]) == 0
    stack = [pet("a", 3), pet("b", 3), pet("never", 3, lifecycle={"replace": "Never"})]
    answers = [("Pet/a?", b"no\n"), ("Pet/b?", b"y\n"), ("Apply these changes?", b"yes\n")]
    assert converse(local, keyboard, "apply", stack, answers) == 1
    assert actions(local, stack) == {"a": "Replace", "b": "None", "never": "Replace"}
    assert converse(local, keyboard, "destroy", stack, [("Delete these resources?", b"\x04")]) == 1
    assert actions(local, stack)["b"] == "None"


def test_an_interrupt_at_the_prompt_changes_nothing(local, keyboard):
    process = local.start("apply", local.stack([pet("a")]), stdin=keyboard[1])
    process.until("the prompt", lambda: "[yes/no]" in process.output())
    assert process.stop(signal.SIGINT) == 1
    assert actions(local, [pet("a")]) == {"a": "Create"}


def test_colour_is_for_terminals_and_no_color_wins(local, keyboard):
    typed, terminal = keyboard
    for no_color, coloured in [("", True), ("1", False)]:
        local.env = {"TERM": "xterm", "NO_COLOR": no_color, "CLICOLOR": "1"}
        assert local.start("plan", local.stack([pet("a")]), stdout=terminal).wait() == 0
        shown = b""
        while b"Plan:" not in shown or not shown.endswith(b"\n"):
            shown += os.read(typed, 4096)
        assert (b"\x1b[" in shown) == coloured


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_what_is_running_and_starts_nothing(local, how):
    create = HeldCreate(local.folder / "held")
    stack = [create.item, pet("next", **reads(create.item))]
    process = start_held(local, create, stack)
    # A terminal signals the whole process group, and the providers must not get it.
    os.killpg(process.pid, how)
    process.until("the notice", lambda: "Stopping" in process.output())
    create.finish()
    assert process.wait() == 1
    assert actions(local, stack) == {"held": "None", "next": "Create"}


def test_a_second_run_is_refused_and_a_second_signal_cancels(local):
    process = start_sleeping(local, [sleep("slow", "1h")])
    for words in (["apply", "stack.yaml", "--yes"], ["state", "rm", "Sleep/slow"]):
        refused = local.call(*words)
        assert (refused.returncode, f"locked by another run (process {process.pid})" in refused.stderr) == (1, True)
    process.send_signal(signal.SIGINT)
    process.until("the notice", lambda: "Stopping" in process.output())
    assert process.stop(signal.SIGINT) == 1
    assert "context canceled" in process.output()
    stack = [sleep("slow", "1ms")]
    lost = local.run("plan", stack)["slow"]
    assert condition(lost, "Synced") == ("False", "CreateOutcomeUnknown")
    assert condition(local.run("apply", stack, "--approve", lost["plan"]["id"])["slow"], "Synced")[0] == "True"


def test_a_killed_run_frees_the_lock_and_creates_nothing_twice(local):
    stack = [sleep("slow", "1h")]
    start_sleeping(local, stack).stop()
    assert condition(local.run("apply", stack)["slow"], "Synced") == ("False", "CreateOutcomeUnknown")


def test_a_result_that_cannot_be_stored_is_saved_elsewhere(local):
    local.env["HOME"] = str(local.folder)
    create = HeldCreate(local.folder / "held")
    stack = [create.item]
    process = start_held(local, create, stack)
    folder = local.state / "records/local.tfbridge.dev/default/File"
    shutil.rmtree(folder)
    folder.write_text("in the way")
    create.finish()
    assert process.wait() == 1
    rescued = re.search(r"saved as (\S+): move it", process.output())[1]
    folder.unlink()
    folder.mkdir()
    shutil.move(rescued, folder / "held")
    assert actions(local, stack) == {"held": "None"}


def test_independent_resources_run_together(local):
    process = start_sleeping(local, [sleep("slow", "1h"), pet("quick"), sleep("zippy", "1ms")])
    process.until("the others", lambda: process.output().count(": created") == 2)
    listed = json.loads(local.call("state", "list", "-o", "json").stdout)["items"]
    pending = {item["metadata"]["name"]: item["record"]["pending"] for item in listed}
    assert pending == {"quick": None, "slow": "Create", "zippy": None}
