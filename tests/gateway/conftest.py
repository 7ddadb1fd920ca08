import itertools

import httpx
import pytest
from harness import ASSENT, Web

from .peers.mock import Mock
from .wire import Http, Listening, Stdio, peer, proxy

POLICY = """\
actions:
  crm.refund_customer:
    params: {tx: string, amount: number}
rules:
  - {id: small, action: crm.refund_customer, when: params.amount <= 100, effect: allow}
  - {id: large, action: crm.refund_customer, when: params.amount > 100, effect: escalate}
  - {id: huge-refund, action: crm.refund_customer, when: params.amount > 1000, effect: deny, reason: That is too much.}
  - id: harmless
    action: [crm.echo, crm.sleep, crm.fail, crm.ask, crm.flood, crm.crash, crm.large, crm.environment, crm.progress]
    effect: allow
"""


class Gateways:
    """Starts gateways for one tenant. Unless told otherwise, they stand in front of `mock`."""

    def __init__(self, tenant, folder, stack):
        self.tenant, self.folder, self.stack, self.mock = tenant, folder, stack, Mock(folder)
        self.front, self.back, self._numbers = "stdio", "stdio", itertools.count()

    def file(self, text):
        (path := self.folder / f"file-{next(self._numbers)}").write_text(text)
        return path

    def upstream(self):
        return peer("mock", self.folder) if self.back == "stdio" else self.stack.enter_context(self.mock.serve_http())

    def command(self, *flags, config=None, upstream=None, **options):
        flags += ("--config", self.file(config)) if config else ()
        return proxy(*flags, upstream=upstream or self.upstream(), **options)

    def listen(self, *flags, env=None, address="127.0.0.1:0", **options):
        command = self.command("--listen", address, *flags, **options)
        gateway = Listening(command, self.tenant.env | (env or {}), self.file(""))
        self.stack.callback(gateway.close)
        return gateway

    def rest(self, *flags, config="", answer=lambda _: (200, b"{}"), upstream=None, env=None):
        """A client of an HTTP gateway named `api`, and what the API behind it receives."""
        web = self.stack.enter_context(Web(answer))
        flags += ("--name", "api", "--listen", "127.0.0.1:0", "--upstream", upstream or f"{web.url}/v1")
        command = [ASSENT, "proxy", "http", *flags, "--config", self.file(config)]
        self.started = Listening(command, self.tenant.env | (env or {}), self.file(""))
        self.stack.callback(self.started.close)
        return self.stack.enter_context(httpx.Client(base_url=self.started.url, trust_env=False)), web.received

    def connect(self, *flags, env=None, stateless=False, **options):
        if self.front == "stdio":
            client = Stdio(self.command(*flags, **options), self.tenant.env | (env or {}))
        else:
            client = Http(self.listen(*flags, env=env, **options).url)
        self.stack.callback(client.close)
        return client.greet(stateless)


@pytest.fixture
def gateways(tenant, tmp_path, stack):
    tenant.set_policy(POLICY)
    return Gateways(tenant, tmp_path, stack)


@pytest.fixture(params=itertools.product(["stdio", "http"], repeat=2), ids="-to-".join)
def any_transport(request, gateways):
    """The same, once for each pair of transports."""
    gateways.front, gateways.back = request.param
    return gateways


@pytest.fixture(params=["stdio", "http"])
def any_back(request, gateways):
    """The same, listening, once for each kind of upstream."""
    gateways.front, gateways.back = "http", request.param
    return gateways
