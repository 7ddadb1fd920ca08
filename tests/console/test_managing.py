from harness import Web, body, eventually, ok
from playwright.sync_api import expect
from standardwebhooks import Webhook

from .browsing import address, confirm, press


def shown_once(page):
    secret = page.locator("#secret").inner_text()
    page.reload()
    assert secret not in page.content()
    expect(page.locator("#secret")).to_have_count(0)
    return secret


def test_an_agent_is_registered_paused_given_a_new_key_and_deleted(tenant, browse):
    def status(key):
        return tenant.agent("POST", "/resolve", key, json=body("free.a")).status_code

    page = browse(tenant)
    page.goto(address(tenant, "agents"))
    page.get_by_label("Name").fill("night shift")
    page.get_by_label("Roles").fill("support, ")
    page.get_by_label("Only these actions").fill("refund.*")
    press(page, "Register agent")
    expect(page.get_by_role("alert")).to_contain_text("An agent's id is")
    page.get_by_label("Name").fill("night@eu:1")
    press(page, "Register agent")
    key = shown_once(page)
    assert tenant.resolve("refund.execute", {"amount": 1}, key=key)["rule"] == "small"
    assert tenant.resolve("free.a", key=key)["code"] == "out_of_scope"

    press(page, "Pause night@eu:1")
    expect(page.get_by_role("row").last).to_contain_text("Paused")
    assert tenant.resolve("free.a", key=key)["code"] == "paused"
    confirm(page, "Replace key of night@eu:1")
    new = shown_once(page)
    assert (status(key), status(new)) == (401, 200)
    confirm(page, "Delete night@eu:1")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert status(new) == 401


def test_a_key_is_created_and_revoking_it_signs_its_holder_out(tenant, browse):
    page = browse(tenant)
    page.goto(address(tenant, "keys"))
    page.get_by_label("Name").fill("Finance")
    page.get_by_label("Expires").select_option("In 30 days")
    press(page, "Create key")
    holder = browse(tenant, shown_once(page))
    expect(page.get_by_role("row").last).to_contain_text("Expires in 30 days")
    expect(holder.get_by_role("heading")).to_have_text("Approvals")
    confirm(page, "Revoke Finance")
    expect(holder.get_by_role("heading")).to_have_text("Sign in")


def test_a_webhook_is_added_delivers_and_is_deleted(tenant, browse, stack):
    web, page = stack.enter_context(Web()), browse(tenant)
    page.goto(address(tenant, "webhooks"))
    page.get_by_label("Address").fill("not an address")
    page.get_by_label("A call is denied").check()
    press(page, "Add webhook")
    expect(page.get_by_role("alert")).to_contain_text("is refused")
    page.get_by_label("Address").fill(f"{web.url}/hook")
    press(page, "Add webhook")
    secret = shown_once(page)
    tenant.resolve("unknown")
    eventually(lambda: web.received)
    Webhook(secret).verify(web.received[0].body, web.received[0].headers)
    page.get_by_role("link", name=web.url).click()
    expect(page.locator("tbody tr")).to_contain_text("A call is denied")
    page.go_back()
    confirm(page, f"Delete {web.url}")
    expect(page.get_by_text("No webhooks yet")).to_be_visible()
    assert ok(tenant.admin("GET", "/webhooks"))["items"] == []
