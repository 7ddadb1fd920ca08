import json
from urllib.parse import urlencode

import pytest
from harness import ROOT, Tenant, ok
from playwright.sync_api import expect

from .browsing import address, press

AXE = (ROOT / "tests/node_modules/axe-core/axe.min.js").read_text()
MARKUP = """"'></textarea></title><img src=x data-planted><b data-planted>&amp;"""


def faults_of(page):
    page.evaluate(AXE)
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    faults = [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]
    return faults + ["it scrolls sideways"] * page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.mark.parametrize(("scheme", "width"), [("light", 375), ("dark", 375), ("light", 1280), ("dark", 1280)])
def test_every_page_fits_and_has_no_serious_accessibility_fault(desk, browse, scheme, width):
    page, faults = browse(desk, color_scheme=scheme, viewport={"width": width, "height": 800}), {}
    for path in [*desk.tour, "nothing", "../sign-in", "policy"]:
        page.goto(address(desk, path))
        faults[path] = faults_of(page)
    for source, heading in ("rules: [{id: a, wen: 1}]", "Policy"), ("fallback: escalate", "Review changes"):
        page.get_by_label("Draft").fill(source)
        with page.expect_navigation():
            press(page, "Review changes")
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        faults[source] = faults_of(page)
    assert {name: found for name, found in faults.items() if found} == {}


def test_markup_stays_text_in_every_field_that_an_agent_or_an_admin_controls(replicas, browse):
    rule = {"id": "ask", "action": "*", "when": f"resource != {json.dumps(MARKUP + '!')}", "effect": "escalate"}
    policy = {
        "actions": {"*": {"facts": {"fact": "string"}}},
        "rules": [{**rule, "reason": MARKUP, "approvers": [MARKUP]}],
        "meters": [{"id": "once", "action": "*", "per": ["resource"], "max": 1}],
        "goals": {MARKUP: {"actions": ["*"]}},
    }
    tenant = Tenant(replicas[0], policy)
    key = tenant.add_key("admin", MARKUP, subject=MARKUP)
    tenant.set_policy(f"# {MARKUP}\n{json.dumps(policy)}", key=key)
    tenant.add_agent("other", roles=[MARKUP], scopes=[MARKUP], goal=MARKUP)
    context = {"resource": MARKUP, "session": MARKUP, "goal": MARKUP, "facts": {"fact": MARKUP}}
    held, used = (tenant.resolve(MARKUP, {MARKUP: [MARKUP, {MARKUP: n}]}, **context) for n in range(2))
    ok(tenant.approve(used, key=key, json={"note": MARKUP}))
    assert tenant.resolve(MARKUP, {MARKUP: [MARKUP, {MARKUP: 1}]}, **context)["code"] == "approved"
    page = browse(tenant, key)

    def check():
        assert page.locator("[data-planted]").count() == 0, page.url
        values = page.evaluate("[...document.querySelectorAll('main input, textarea')].map(one => one.value).join()")
        assert MARKUP in page.get_by_role("main").inner_text() + values, page.url

    filters = urlencode(dict.fromkeys(["agent", "action", "resource", "rule", "session", "since", "next"], MARKUP))
    for path in [
        *("overview", "approvals", *(f"approvals/{one['approval']['id']}" for one in (held, used))),
        *("decisions", f"decisions?{filters}", f"decisions/{held['decision_id']}", f"../sign-in?{filters}"),
        *("agents", "keys", "policy/versions", "policy/versions/1", "policy/versions/2", "policy"),
    ]:
        page.goto(address(tenant, path))
        check()
    for field, button in ("Action", "Try the call"), ("Draft", "Review changes"):
        page.get_by_label(field).fill(MARKUP)
        with page.expect_navigation():
            press(page, button)
        check()
    page.get_by_label("Draft").fill("rules: []")
    press(page, "Review changes")
    expect(page.locator(".change").first).to_contain_text(MARKUP)
    check()
    page.goto(address(tenant, "webhooks"))
    page.get_by_label("Address").fill(MARKUP)
    with page.expect_navigation():
        press(page, "Add webhook")
    check()


def test_empty_pages_say_what_to_do_next(replicas, browse):
    tenant = Tenant(replicas[0])
    ok(tenant.admin("DELETE", "/agents/desk"))
    page = browse(tenant)
    for path, advice in {
        "overview": "Write a policy",
        "approvals": "Leave this page open",
        "decisions": "Have an agent send a call",
        "policy": "Write your first rule",
        "policy/versions": "Publish a policy",
        "agents": "Register one below",
        "webhooks": "Add one below",
    }.items():
        page.goto(address(tenant, path))
        expect(page.get_by_role("main")).to_contain_text(advice)
