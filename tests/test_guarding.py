"""`@guard` among other decorators, and in forked workers."""

import functools
import subprocess
import sys

import pydantic
import pytest
from assent import CallRefused, Client, guard
from harness import ok
from harness.process import environment
from mcp.server import MCPServer

FORKING = """
import multiprocessing
from assent import CallRefused, guard

@guard("refund.execute")
def refund(amount):
    return "ran"

def work(amount):
    try:
        return refund(amount)
    except CallRefused as refusal:
        return refusal.code

work(0.01)
with multiprocessing.get_context("fork").Pool(5, maxtasksperchild=1) as pool:
    print(*sorted(pool.map(work, [100] * 5, chunksize=1)), *sorted(pool.map(work, [500] * 3, chunksize=1)))
"""


@pytest.fixture
def guarded(tenant):
    return guard("refund.execute", client=Client(tenant.replica.url, tenant.slug, tenant.agent_key))


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return function(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


def marked(function):
    function.is_marked = True
    return function


def test_forked_workers_share_no_verdict(tenant):
    meter = "meters: [{id: daily, action: refund.execute, when: params.amount <= 100, add: params.amount, max: 101}]"
    tenant.set_policy(tenant.admin("GET", "/policy").text + meter)
    ok(tenant.approve(tenant.resolve("refund.execute", {"amount": 500})))
    said = subprocess.check_output([sys.executable, "-c", FORKING], env=environment(**tenant.env), text=True)
    assert said.split() == ["budget_exceeded"] * 4 + ["ran"] + ["approval_required"] * 2 + ["ran"]


@pytest.mark.parametrize("between", [marked, logged, functools.cache])
def test_a_guard_above_a_registering_decorator_fails_with_the_fix(guarded, between):
    server = MCPServer("shop")
    with pytest.raises(TypeError, match="Move @guard below"):

        @guarded
        @between
        @server.tool()
        def refund(amount: int) -> str:
            return server.name


def test_a_guard_above_a_decorator_that_returns_a_tool_fails_with_the_fix(guarded):
    with pytest.raises(TypeError, match="Move @guard below"):

        @guarded
        @(lambda function: {"tool": function})
        def refund(amount):
            return "ran"


@pytest.mark.parametrize("below", [marked, logged, functools.cache, pydantic.validate_call, staticmethod])
def test_a_guard_above_a_decorator_that_registers_nothing_guards(guarded, below):
    @guarded
    @below
    def refund(amount: int):
        return "ran"

    assert refund(5) == "ran"
    with pytest.raises(CallRefused):
        refund(5000)


def test_a_function_that_is_kept_elsewhere_can_be_guarded_by_a_call(guarded):
    tools = {"refund": lambda amount: "ran"}
    assert guarded(tools.get("refund"))(5) == tools["refund"](5000) == "ran"


def test_a_guard_above_a_decorator_that_registers_and_wraps_fails_with_the_fix(guarded):
    class App:
        def __init__(self):
            self.tools = {}

        def tool(self, function):
            self.tools[function.__name__] = function
            return functools.wraps(function)(lambda amount: self.tools[function.__name__](amount))

    app = App()
    with pytest.raises(TypeError, match="Move @guard below"):

        @guarded
        @app.tool
        def refund(amount):
            return "ran"


def test_an_argument_that_cannot_be_judged_is_named_with_the_fix(guarded):
    with pytest.raises(TypeError, match=r'ignore=\["ctx"\]'):
        guarded(lambda amount, ctx: "ran")(5, object())
