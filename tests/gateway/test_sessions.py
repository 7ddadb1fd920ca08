"""When a gateway that starts a process for each session ends one."""

from pathlib import Path

import httpx
from harness import eventually
from harness.service import shifted_clock

from .wire import GREETING, message

# It notes its process id and answers `initialize`, so many of them cost little.
SERVER = """echo $$ >>"$0"; read _; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; while read _; do :; done"""


class Sessions:
    def __init__(self, gateways, **options):
        self.stack, self.pids = gateways.stack, gateways.file("")
        self.url = gateways.listen(upstream=["sh", "-c", SERVER, self.pids], **options).url
        self.http = self.stack.enter_context(httpx.Client(trust_env=False, headers={"connection": "close"}))

    def greet(self):
        return self.http.post(self.url, json=message("initialize", 1, **GREETING))

    def open(self):
        return {"mcp-session-id": self.greet().headers["mcp-session-id"]}

    def use(self, session):
        """Whether it is still open."""
        response = self.http.post(self.url, json=message("notifications/used"), headers=session)
        return {202: True, 404: False}[response.status_code]

    def hold(self, session):
        assert self.stack.enter_context(self.http.stream("GET", self.url, headers=session)).status_code == 200

    def has_stopped(self, number):
        return not Path("/proc", self.pids.read_text().split()[number]).exists()


def test_one_session_too_many_ends_the_longest_idle_one_and_never_one_in_use(gateways):
    sessions = Sessions(gateways)
    in_use, used_lately, idle, *others = [sessions.open() for _ in range(64)]
    sessions.hold(in_use)
    assert all(map(sessions.use, [idle, *others, used_lately]))
    others.append(sessions.open())
    assert list(map(sessions.use, [in_use, used_lately, idle])) == [True, True, False]
    eventually(lambda: sessions.has_stopped(2))

    for session in used_lately, *others:
        sessions.hold(session)
    assert sessions.greet().status_code == 503
    assert all(map(sessions.use, [in_use, used_lately, *others]))


def test_a_session_ends_after_half_an_idle_hour(gateways):
    clock = gateways.file("+0")
    env = {"FAKETIME_TIMESTAMP_FILE": str(clock), "FAKETIME_NO_CACHE": "1"}
    sessions = Sessions(gateways, env=env | {"LD_PRELOAD": shifted_clock("+0")["LD_PRELOAD"]})
    idle, used_lately, in_use = [sessions.open() for _ in range(3)]
    sessions.hold(in_use)
    gateways.file("+29m").replace(clock)
    assert sessions.use(used_lately) and not sessions.has_stopped(0)
    gateways.file("+32m").replace(clock)
    # A request wakes the gateway, which then sees the time.
    eventually(lambda: sessions.use(used_lately) and sessions.has_stopped(0))
    assert list(map(sessions.use, [idle, used_lately, in_use])) == [False, True, True]
