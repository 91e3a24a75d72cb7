"""The sidecar's pool of provider processes, and its probes and metrics."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_provider import is_running
from harness import BINARY, Bridge, condition, free_port, manifest, provider, provider_config, wait
from harness.caller import Caller
from harness.metrics import fetch
from harness.process import run


class Pool:
    """A sidecar with the fake provider. An object's provider config has its name as its label."""

    def __init__(self, bridge, fake, flags):
        self.port, self.fake = free_port(), fake
        bridge.flags[-1] = fake.folder / "cache"
        bridge.start_sidecar("--http-listen", f"127.0.0.1:{self.port}", *flags)
        self.process, self.caller = bridge.sidecar, Caller(bridge.address, provider("fake", "1.0.0"))
        self.process.until("the probes", lambda: "listening" in self.process.output())

    def objects(self, config, name, faults=None, settings=None, **spec):
        item = manifest("fake", "Thing", name, {"name": name, "faults": faults}, **spec)
        item["spec"]["providerConfigRef"] = {"name": config}
        return item, provider_config("fake", {"label": config} | (settings or {}), config)

    def run(self, verb, *args, **options):
        return self.caller.run(verb, *self.objects(*args, **options))

    def reason(self, *args, **options):
        return condition(self.run(*args, **options), "Synced")[1]

    def drop_a_plan(self, call, *args, **options):
        """Gives up on a plan once the provider has got that call for it."""
        (item, config), before, pb = self.objects(*args, **options), len(self.fake.calls(call)), self.caller.pb
        related = [pb.RelatedObject(object=json.dumps(it)) for it in (*self.caller.related, config)]
        plan = self.caller.api.Plan.future(pb.ResourceRequest(manifest=json.dumps(item), related=related))
        wait("the call to hang", lambda: len(self.fake.calls(call)) > before)
        assert plan.cancel()

    def pids(self, label):
        """The processes that were configured with this label, oldest first."""
        return [call["pid"] for call in self.fake.calls("configure") if call["config"]["label"] == label]

    def metric(self, name, *labels):
        lines = [line for line in fetch(self.port, "/metrics")[1].splitlines() if line.startswith(f"tfbridge_{name}")]
        return sum(float(line.split()[-1]) for line in lines if all(f'"{label}"' in line for label in labels))


@pytest.fixture
def start(binary, fake):
    with Bridge(plugins=[fake.plugins]) as bridge:
        yield lambda *flags: Pool(bridge, fake, flags)


@pytest.fixture
def threads():
    executor = ThreadPoolExecutor(8)
    yield executor
    executor.shutdown(wait=False)


def test_the_longest_idle_process_makes_room_and_a_running_apply_is_waited_for(start, fake, threads):
    pool = start("--max-providers", 3)
    for config in ("a", "b", "a", "c"):
        assert pool.reason("Plan", config, "x") == "ChangesPending"
    assert fake.running() == {*pool.pids("a"), *pool.pids("c")}
    assert len(pool.pids("a")) == 1

    slow = [threads.submit(pool.reason, "Apply", config, config, {"apply": "hang"}) for config in "ac"]
    wait("both applies", lambda: len(fake.calls("apply")) == 2)
    waiting = threads.submit(pool.reason, "Plan", "b", "x")
    wait("the third to wait", lambda: pool.metric("provider_starts_waiting") == 1)
    assert (pool.metric("provider_processes"), pool.metric("unacknowledged_results")) == (2, 2)
    fake.release()
    assert [it.result() for it in (*slow, waiting)] == ["UpToDate", "UpToDate", "ChangesPending"]
    assert pool.metric("provider_starts_total", "fake", "capacity") >= 1
    assert pool.metric("provider_call_duration_seconds_count", "fake", "apply") == 2
    assert pool.metric("unacknowledged_results") == 0


def test_the_smallest_pool_serves_imports_and_data_sources_of_several_configs(start, fake, threads):
    pool = start("--max-providers", 2)
    pool.caller.related = [provider("fake", "1.0.0", dataSources=["*"]), provider_config("fake", {"label": "d"}, "d")]
    data = {"d": {"data": {"type": "fake_echo", "arguments": {"name": "d"}, "providerConfigRef": {"name": "d"}}}}
    spec = {"import_": {"id": "nothing", "ifMissing": "Create"}, "inputs": data}
    plans = [threads.submit(pool.reason, "Plan", config, config, **spec) for config in "ab"]
    counts = set()
    wait("the plans", lambda: counts.add(len(fake.running())) or all(plan.done() for plan in plans))
    assert [plan.result() for plan in plans] == ["ChangesPending"] * 2
    assert {call["label"] for call in fake.calls("import")} == {"a", "b"}
    assert max(counts) == 2


def test_a_config_that_is_never_idle_gives_others_a_turn(start, threads):
    pool, served = start("--max-providers", 2), threading.Event()

    def keep_busy():
        reasons = set()
        while not served.is_set():
            reasons.add(pool.reason("Plan", "busy", "x"))
        return reasons

    busy = threads.submit(keep_busy)
    wait("the busy one", lambda: pool.pids("busy"))
    try:
        assert pool.reason("Plan", "other", "y") == "ChangesPending"
    finally:
        served.set()
    assert busy.result() == {"ChangesPending"}


def test_an_idle_process_ends_and_an_intent_that_is_left_holds_none(start, fake):
    pool = start("--provider-idle", "1s")
    assert pool.caller.step("Apply", *pool.objects("a", "x")).next == pool.caller.pb.NEXT_CONTINUE
    wait("the process to end", lambda: not fake.running())
    assert pool.reason("Apply", "a", "x") == "UpToDate"
    assert len(fake.calls("apply")) == 1


def test_a_grown_process_and_one_with_old_credentials_end_but_only_after_their_apply(start, fake, threads):
    pool = start("--provider-max-growth", "32Mi")
    slow = [threads.submit(pool.reason, "Apply", config, config, {"apply": "hang"}) for config in ("grows", "rotates")]
    wait("both applies", lambda: len(fake.calls("apply")) == 2)
    old = fake.running()
    pool.run("Plan", "grows", "x", {"plan": "leak"})
    assert pool.metric("provider_memory_bytes", "fake") > 64 << 20
    wait("a fresh process", lambda: pool.run("Plan", "grows", "x") and len(pool.pids("grows")) == 2)
    pool.run("Plan", "rotates", "x", settings={"label": "rotated"})
    assert fake.running() == old | {pool.pids("grows")[1], *pool.pids("rotated")}
    assert [pool.metric("provider_starts_total", cause) for cause in ("growth", "rotation")] == [1, 1]
    fake.release()
    assert [it.result() for it in slow] == ["UpToDate"] * 2
    wait("the old processes to end", lambda: not any(map(is_running, old)))


def test_an_old_process_is_replaced_but_carries_out_its_running_and_prepared_changes(start, fake, threads):
    pool = start("--provider-max-age", "2s")
    slow = threads.submit(pool.reason, "Apply", "running", "slow", {"apply": "hang"})
    wait("the apply", lambda: fake.calls("apply"))
    wait("a fresh process", lambda: pool.run("Plan", "running", "x") and len(pool.pids("running")) == 2)
    assert is_running(pool.pids("running")[0]) and pool.metric("provider_starts_total", "age") == 1
    fake.release()
    assert slow.result() == "UpToDate"
    wait("every process to end", lambda: not fake.running())

    prepared, replaced = pool.objects("prepared", "y"), pool.process.output().count("replacing")
    pool.caller.step("Apply", *prepared)
    wait("the process to be let go", lambda: pool.process.output().count("replacing") > replaced)
    assert pool.caller.step("Apply", *prepared).operation
    assert [fake.calls("apply")[-1]["pid"]] == pool.pids("prepared")


@pytest.mark.parametrize("fault", ["error", "status"])
def test_a_process_is_replaced_after_a_failed_call_but_not_after_each(start, fake, fault):
    pool = start()
    pool.run("Plan", "sound", "y", {"validate": "error"})
    wait("a fresh process", lambda: pool.run("Plan", "a", "x", {"plan": fault}) and len(pool.pids("a")) > 1)
    assert sum(call["pid"] == pool.pids("a")[0] for call in fake.calls("plan")) > 2
    assert pool.metric("provider_starts_total", "failure") == 1
    assert is_running(*pool.pids("sound")), "a mistake in a spec says nothing about the process"


@pytest.mark.parametrize("call", ["configure", "plan", "import"])
def test_more_configs_hang_than_the_pool_has_room_for_and_another_is_served(start, fake, threads, call):
    pool, served, messages = start("--max-providers", 4), threading.Event(), set()
    adopt = {"import_": {"id": "nothing", "ifMissing": "Create"}}

    def keep_trying(config):
        while not served.wait(0.1):
            status = pool.run("Plan", config, config, settings={"faults": {call: "stuck"}}, **adopt)
            messages.update(problem["message"] for problem in status["problems"])

    for number in range(6):
        threads.submit(keep_trying, f"hangs-{number}")
    wait("the pool to be full", lambda: pool.metric("provider_starts_waiting") >= 3)
    healthy, counts = threads.submit(pool.reason, "Apply", "healthy", "x", **adopt), set()
    try:
        wait("the healthy config", lambda: counts.add(len(fake.running())) or healthy.done())
    finally:
        served.set()
    assert healthy.result() == "UpToDate" and max(counts) <= 4
    assert messages and all("had to make room" in message for message in set(messages))


@pytest.mark.parametrize("call", ["configure", "plan", "import"])
def test_a_call_that_its_caller_drops_holds_no_process(start, fake, call):
    pool = start("--provider-idle", "1s")
    pool.drop_a_plan(call, "a", "x", settings={"faults": {call: "stuck"}}, import_={"id": "x", "ifMissing": "Create"})
    wait("the processes to end", lambda: not fake.running())


def test_a_dropped_call_is_not_cancelled_so_that_no_crash_loses_the_create_beside_it(start, fake, threads):
    pool = start()
    create = threads.submit(pool.reason, "Apply", "a", "slow", {"apply": "hang"})
    wait("the create", lambda: fake.calls("apply"))
    pool.drop_a_plan("plan", "a", "x", {"plan": "fragile"})
    time.sleep(1)
    fake.release()
    assert (create.result(), len(pool.pids("a"))) == ("UpToDate", 1)


def test_a_panic_is_not_quoted_while_a_dropped_call_may_have_caused_it(start):
    pool = start()
    assert "fake trouble" in json.dumps(pool.run("Plan", "alone", "x", {"plan": "panic"}))
    pool.drop_a_plan("plan", "a", "x", {"plan": "stuck"})
    time.sleep(1)
    assert "may be about another object" in json.dumps(pool.run("Plan", "a", "y", {"plan": "panic"}))


@pytest.mark.parametrize(("second", "said"), [("hang", "fake trouble"), ("stuck", "may be about another object")])
def test_a_panic_is_quoted_again_only_once_every_dropped_call_is_answered(start, fake, second, said):
    pool = start()
    pool.drop_a_plan("plan", "a", "w", {"plan": "hang"})
    pool.drop_a_plan("plan", "a", "x", {"plan": second})
    time.sleep(1)
    fake.release()
    time.sleep(1)
    assert said in json.dumps(pool.run("Plan", "a", "y", {"plan": "panic"}))


def test_the_rate_holds_up_neither_a_stored_intent_nor_another_config(start, fake, threads):
    pool = start("--provider-rate", 1)
    pool.run("Plan", "other", "y")
    objects = pool.objects("a", "x")
    pool.caller.step("Apply", *objects)
    queue = [threads.submit(pool.reason, "Plan", "a", f"q{n}") for n in range(8)]
    wait("the queue to move", lambda: any(it.done() for it in queue))
    assert pool.caller.step("Apply", *objects).operation
    assert pool.reason("Plan", "other", "y") == "ChangesPending"
    assert not all(it.done() for it in queue)


def test_a_call_that_is_not_routine_overtakes_those_that_wait_for_the_rate(start, fake, threads):
    pool = start("--provider-rate", 1)
    pool.run("Plan", "a", "warm")
    checks = [threads.submit(pool.caller.step, "Plan", *pool.objects("a", f"q{n}"), routine=True) for n in range(8)]
    wait("the queue to move", lambda: any(it.done() for it in checks))
    assert pool.reason("Plan", "a", "edited") == "ChangesPending"
    assert not all(it.done() for it in checks)


def test_a_process_that_only_validated_ends_long_before_one_that_is_configured(start, fake):
    pool = start()
    pool.run("Plan", "a", "x")
    pool.run("Validate", "a", "x")
    assert len({call["pid"] for call in fake.calls("validate")}) == 2
    wait("the validator to end", lambda: fake.running() == set(pool.pids("a")))


def test_a_provider_that_keeps_crashing_pauses_alone_and_comes_back(start):
    pool = start()
    pool.run("Plan", "sound", "y")

    def crash():
        status = json.dumps(pool.run("Plan", "a", "x", {"plan": "panic"}))
        assert "main.frame0" in status
        return "keeps crashing" in status

    wait("a pause", crash)
    assert len(pool.pids("a")) >= 3
    assert (pool.reason("Apply", "sound", "y"), len(pool.pids("sound"))) == ("UpToDate", 1)
    wait("the restart", lambda: pool.reason("Plan", "a", "x") == "ChangesPending")
    assert pool.metric("provider_starts_total", "crash") == len(pool.pids("a")) - 1


def test_a_hanging_plan_does_not_hold_up_a_shutdown(start, fake, threads):
    pool = start()
    threads.submit(pool.run, "Plan", "a", "x", {"plan": "stuck"})
    wait("the plan", lambda: fake.calls("plan"))
    assert pool.process.stop(signal.SIGTERM) == 0
    assert not fake.running()


def test_a_draining_sidecar_is_not_ready_and_a_third_signal_ends_a_deaf_provider(start, fake, threads):
    pool = start()
    fake.fail(stop="error")
    assert fetch(pool.port, "/readyz")[0] == 200
    lost = threads.submit(pool.reason, "Apply", "a", "x", {"apply": "stuck"})
    wait("the apply", lambda: fake.calls("apply"))
    pool.process.send_signal(signal.SIGTERM)
    wait("the drain", lambda: fetch(pool.port, "/readyz")[0] == 503)
    assert fetch(pool.port, "/healthz")[0] == 200
    pool.process.send_signal(signal.SIGTERM)
    wait("the interrupt", lambda: fake.calls("stop"))
    assert pool.process.stop(signal.SIGTERM) == 0
    assert lost.result() == "CreateOutcomeUnknown"
    assert not fake.running()


@pytest.mark.parametrize("flag", ["--max-providers=1", "--provider-max-growth=256", "--provider-idle=soon"])
def test_a_senseless_limit_is_refused(binary, flag):
    result = run(BINARY, "controller", flag, check=False)
    assert result.returncode == 1 and flag.split("=")[0] in result.stderr
