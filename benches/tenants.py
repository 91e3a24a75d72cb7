"""More provider configs than places for their processes."""

import random
import threading
import time
from contextlib import closing
from statistics import median

from installation import NAMESPACE, Installation
from work import USER, p95, print_table, say

from harness import Moto, free_port, provider
from harness.objects import Json
from harness.process import children

CONFIGS = 50
OBJECTS_EACH = 10
MAX_PROVIDERS = 8
INTERVAL_SECONDS = 120
EDITS = 20
SAMPLE_SECONDS = 0.1


class Peaks(threading.Thread):
    """Samples the providers of an installation until it is closed, and notes the most that they take."""

    def __init__(self, site: Installation) -> None:
        super().__init__(daemon=True)
        self.site, self.closed = site, threading.Event()
        self.processes, self.megabytes = 0, 0.0
        self.start()

    def run(self) -> None:
        while not self.closed.wait(SAMPLE_SECONDS):
            self.processes = max(self.processes, len(children(self.site.bridge.sidecar.pid)))
            self.megabytes = max(self.megabytes, self.site.provider_megabytes(USER.provider))

    def close(self) -> None:
        self.closed.set()
        self.join()


def estate(moto: Moto) -> tuple[list[Json], list[Json]]:
    """Equal settings would share a process, so each config has its own key."""
    configs = [moto.provider_config(f"t{number}", accessKey=f"testing{number}") for number in range(CONFIGS)]
    lifecycle = {"interval": f"{INTERVAL_SECONDS}s"}
    users = [
        USER.manifest(f"t{tenant}-{number}", lifecycle=lifecycle, providerConfigRef={"name": f"t{tenant}"})
        for tenant in range(CONFIGS)
        for number in range(OBJECTS_EACH)
    ]
    return configs, users


def tenants() -> None:
    port = free_port()
    flags = "--max-providers", MAX_PROVIDERS, "--http-listen", f"127.0.0.1:{port}"
    with Moto() as moto, Installation(*flags) as site, closing(Peaks(site)) as peaks:

        def starts_so_far() -> float:
            return site.metric("tfbridge_provider_starts_total", f'"{USER.provider}"', port)

        site.plane.install(provider("aws", resources=[USER.type_name]), USER.kind, "ProviderConfig")
        configs, users = estate(moto)
        site.plane.create_all(NAMESPACE, configs)
        say(f"creating objects for {CONFIGS} provider configs")
        created = site.work_off(users)
        create_starts = starts_so_far()

        say("sweeping after a restart")
        site.restart()
        started = time.monotonic()
        site.until(
            "a sweep", lambda: site.checks() >= len(users) + CONFIGS and site.metric("tfbridge_queue_depth") == 0
        )
        restarted, restart_starts = time.monotonic() - started, starts_so_far()

        say("sweeping for an interval")
        starts, checks = starts_so_far(), site.checks()
        time.sleep(INTERVAL_SECONDS)
        starts, checks = starts_so_far() - starts, site.checks() - checks

        say("editing during the next")
        edits = []
        for user in random.Random(1).sample(users, EDITS):
            edits.append(site.edit(user, "tags"))
            time.sleep(0.5)
        warm = median(site.edit(users[0], "tags") for _ in range(5))
    rows = [
        ["Creating them", f"{created:.0f} s, {create_starts:.0f} starts"],
        ["The sweep after a restart", f"{restarted:.0f} s, **{restart_starts:.0f}** starts"],
        ["One interval", f"{checks:.0f} checks, **{starts:.0f}** starts"],
        ["The most provider processes, and their memory", f"**{peaks.processes}**, {peaks.megabytes:,.0f} MB"],
        ["An edit whose process is running", f"{warm:.2f} s"],
        ["An edit of any object, median and p95", f"{median(edits):.2f} s, {p95(edits):.2f} s"],
    ]
    print_table([f"{CONFIGS} configs with {OBJECTS_EACH} objects each, {MAX_PROVIDERS} places", ""], rows)
