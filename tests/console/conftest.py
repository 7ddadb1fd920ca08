import shutil

import pytest
from harness import ROOT, Tenant, Web, eventually, ok
from playwright.sync_api import expect, sync_playwright

from .browsing import link

expect.set_options(timeout=15_000)


# Playwright's event loop runs for as long as this does, and would be in the way of other tests' own.
@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "the console's tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def browse(browser, stack):
    """Opens a browser of its own, signed in if a tenant is given. No page may throw or break the content policy."""
    faults = []

    def start(tenant=None, key=None, **options):
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        if tenant:
            page.goto(link(tenant, key))
        return page

    yield start
    assert faults == []


@pytest.fixture
def desk(replicas, stack):
    """A support desk after some work, whose `tour` has one page of every kind."""
    tenant = Tenant(replicas[0], "rules: []\n")
    tenant.set_policy((ROOT / "docs/examples/support-desk.yaml").read_text())
    tenant.add_key("approver", "Finance", subject="finance@example.com")
    webhook = ok(tenant.admin("POST", "/webhooks", json={"url": stack.enter_context(Web()).url}))["id"]
    for number in range(5):
        refund = tenant.resolve("refund.execute", {"amount": 84}, resource=f"TX-45{number}")
    ok(tenant.agent("POST", f"/decisions/{refund['decision_id']}/outcome", json={"ok": True, "ms": 212}))
    tenant.resolve("customer.get", {"id": "c_88"})
    tenant.resolve("crm.sync_contacts")
    denied = tenant.resolve(
        "email.send", {"to": "a@example.org", "subject": "Your order", "body": "Hello,\nit is late."}
    )
    held = tenant.resolve(
        "refund.execute", {"amount": 640, "note": "Arrived damaged."}, resource="TX-981", session="s1"
    )
    eventually(lambda: tenant.pages(f"/webhooks/{webhook}/deliveries"))
    tenant.tour = [
        *("overview", "approvals", f"approvals/{held['approval']['id']}"),
        *("decisions", f"decisions/{denied['decision_id']}", f"decisions/{refund['decision_id']}"),
        *("policy", "policy/versions", "policy/versions/1", "agents", "keys", "webhooks", f"webhooks/{webhook}"),
    ]
    return tenant
