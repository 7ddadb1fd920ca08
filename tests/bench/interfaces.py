"""What each interface costs, on usual input and on large. Each section has its place in docs/speed.md."""

import contextlib
import functools
import statistics

import assent
import jwt
import pages
from callers import ACTION, MIB, Callers
from console.browsing import Visitor
from servers import Assent, peak_memory
from timing import against, at_most, median_seconds
from workload import Workload

# Its condition reads all of the text and every item.
POLICY = """
actions:
  shop.order:
    params:
      body: {type: object, fields: {text: string, ids: {type: list, of: string}, reply: {type: integer, optional: true}}}
rules:
  - {id: held, action: shop.hold, effect: escalate}
  - {id: orders, action: shop.order, effect: allow, when: "params.body.ids.all(x, x != '') && !params.body.text.contains('y')"}
"""  # noqa: E501
GLOBS = "".join(f'  - {{id: g{n}, action: ["system{n}.*", "*.tool{n}"], effect: deny}}\n' for n in range(1000))


def order(**fields):
    return {"body": {"text": "Leave it at the door.", "ids": ["A-1"]} | fields}


USUAL, LONG_TEXT, LONG_LIST = order(), order(text="x" * MIB), order(ids=[f"A-{n}" for n in range(10_000)])


@contextlib.contextmanager
def shop(policy=POLICY):
    """Callers, and the Python client, of a tenant with that policy."""
    with Assent(Workload(10, calls=1)) as ours, Callers(ours.tenants[0]) as callers:
        callers.tenant.set_policy(policy)
        yield callers, assent.Client(ours.replica.url, callers.tenant.slug, callers.tenant.agent_key)


def milliseconds(ways, arguments, calls, pause=0):
    """Each way's median. They take turns by the block: after each call, one would wait for another's outcome."""
    rounds = [[median_seconds(functools.partial(way, arguments), calls, pause) for way in ways] for _ in range(5)]
    return [statistics.median(own) * 1000 for own in zip(*rounds, strict=True)]


def listed(times):
    return f"{', '.join(f'{took:.{2 if took < 3 else 1 if took < 30 else 0}f}' for took in times)} ms"


def calls(seconds):
    """One call: as usual, with a 1 MiB argument, with a list of 10,000, and among 1,000 glob rules"""
    with shop() as (callers, client):
        file = callers.folder / "policy.yaml"
        load = functools.cache(lambda source: file.write_text(source) and assent.Policy.load(file))

        def evaluate(arguments):
            assert load(source).evaluate(ACTION, arguments)

        guarded = assent.guard(ACTION, client=client)(lambda body: None)
        ways = {
            "`POST /resolve`": callers.resolve(),
            "the MCP gateway, with its server": callers.mcp(gateway=True),
            "the HTTP gateway, with its API": callers.rest(gateway=True),
            "Python `authorize`: resolve and verify": functools.partial(client.authorize, ACTION),
            "Python `@guard`: resolve, verify and report": lambda arguments: guarded(**arguments),
            "Python `Policy.evaluate`, offline": evaluate,
            "`assent explain`, as a process": callers.command(
                "explain", "--agent=desk", "--action", ACTION, "--payload"
            ),
        }
        columns = []
        for source, arguments, count in (
            (POLICY, USUAL, 20),
            (POLICY, LONG_TEXT, 2),
            (POLICY, LONG_LIST, 2),
            (POLICY + GLOBS, USUAL, 20),
        ):
            callers.tenant.set_policy(source)
            columns.append(milliseconds(ways.values(), arguments, count * seconds))
        for name, *times in zip(ways, *columns, strict=True):
            yield name, listed(times), ""


def gateways(seconds):
    """What a gateway adds to a call, against one `/resolve`"""
    with shop() as (callers, _):
        for name, start, size in ("MCP", callers.mcp, 10), ("HTTP", callers.rest, 100):
            ways = start(gateway=False), start(gateway=True), callers.resolve()
            for pace, pause in ("3 ms apart", 0.003), ("back to back", 0):
                direct, gated, resolved = milliseconds(ways, USUAL, 40 * seconds, pause)
                yield f"{name}, calls {pace}", *at_most(2, gated - direct, resolved, "ms", 2)
            before = peak_memory(callers.pid)
            direct, gated = milliseconds(ways[:2], order(reply=size * MIB), 2)
            memory = f"from {before:.0f} to {peak_memory(callers.pid):.0f} MiB of memory"
            yield f"{name}, a {size} MiB result", f"{listed([gated - direct])}, and {memory}", ""

        def first_call(gateway, arguments):
            callers.mcp(gateway)(arguments)

        direct, gated = milliseconds([functools.partial(first_call, gateway) for gateway in (False, True)], USUAL, 3)
        yield "MCP, from its start to the first result", listed([gated - direct]), ""


def verifying(seconds):
    """Verifying a verdict in Python"""
    with shop() as (_, client):

        def verify(arguments, count):
            tokens = [client.resolve(ACTION, arguments).signed_verdict for _ in range(count)]
            bindings = {"action": ACTION, "parameters": arguments}
            return median_seconds(lambda: assent.verify_verdict(tokens.pop(), client.jwks_url, bindings), count)

        token = client.resolve(ACTION, USUAL).signed_verdict
        key = jwt.PyJWKClient(client.jwks_url).get_signing_key_from_jwt(token)
        decode = functools.partial(jwt.decode, token, key, ["EdDSA"])
        rounds = [(verify(USUAL, 100 * seconds), median_seconds(decode, 100 * seconds)) for _ in range(5)]
        ours, theirs = (statistics.median(own) * 1e6 for own in zip(*rounds, strict=True))
        yield "`verify_verdict`, against PyJWT's plain decode", against(ours, theirs), "0.5×"
        large = [verify(arguments, 15) * 1000 for arguments in (LONG_TEXT, LONG_LIST)]
        yield "the same with a 1 MiB argument, and with a list of 10,000", listed(large), ""


def authoring(_):
    """Working on a policy of 100, of 1,000 and of 10,000 rules"""
    with shop() as (callers, _):
        columns = [dict(on_a_policy(callers, Workload(size, calls=1))) for size in (100, 1000, 10_000)]
    for name, target in columns[0]:
        yield name, listed(column[name, target] for column in columns), target


def on_a_policy(callers, workload):
    tenant, file, source = callers.tenant, callers.folder / "policy.yaml", workload.policy()
    file.write_text(source)
    # It has as many rules, and none of the same.
    other = tenant.set_policy(Workload(len(workload.actions) * 10, calls=1).policy())["version"]
    live, admin = tenant.set_policy(source)["version"], Visitor(tenant)
    action = workload.actions[0]
    call = '{"amount": 1, "region": "eu"}'
    explain = "policy", "explain", file, "--action", action, "--payload", call
    draft = {
        "source": source.replace("<=", "<", 3),
        "base": live,
        "agent": "desk",
        "action": action,
        "parameters": call,
    }
    yield (
        ("`assent policy explain`, as a process", "20 ms at 100"),
        median_seconds(lambda: tenant.cli(*explain), 7) * 1000,
    )
    for name, fetch in {
        "the editor": lambda: admin.get("policy"),
        "trying a call on a draft": pages.posting(admin, "policy/try", draft),
        "reviewing a draft": pages.posting(admin, "policy/review", draft),
        "a version in which every rule differs": lambda: admin.get(f"policy/versions/{other}"),
    }.items():
        yield (f"the console: {name}", "100 ms"), page_time(fetch)


def console(_):
    """The console with large calls: 1 MiB arguments, and lists of 10,000"""
    columns = []
    for arguments in LONG_TEXT, LONG_LIST:
        with shop() as (callers, _):
            held, *_ = [callers.tenant.resolve("shop.hold", arguments, resource=str(n)) for n in range(50)]
            paths = {
                "one approval": f"approvals/{held['approval']['id']}",
                "a queue of 50 approvals": "approvals",
                "one decision": f"decisions/{held['decision_id']}",
                "a list of 50 decisions": "decisions",
            }
            admin = Visitor(callers.tenant)
            columns.append([page_time(functools.partial(admin.get, path)) for path in paths.values()])
    for name, *times in zip(paths, *columns, strict=True):
        yield name, listed(times), "100 ms"


def page_time(fetch):
    return median_seconds(lambda: fetch().raise_for_status(), 5) * 1000


SECTIONS = [calls, gateways, verifying, authoring, console]
