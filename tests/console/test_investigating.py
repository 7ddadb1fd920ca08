import re

from harness import Tenant, eventually, ok
from harness.load import at_once
from playwright.sync_api import expect

from .browsing import address, confirm, press


def card(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def test_the_overview_counts_and_ranks_and_leads_to_the_decisions(desk, browse):
    page = browse(desk)
    for period in "7 days", "30 days", "24 hours":
        page.get_by_role("link", name=period).click()
        expect(page.locator(".totals a")).to_have_text(["Allowed 6", "Rewritten 0", "Held 1", "Denied 2"])
        expect(page.get_by_label("Verdicts over time")).to_contain_text("1 held")
    expect(card(page, "Agents denied most").get_by_role("listitem")).to_have_text("desk2")
    expect(card(page, "Tools that hit the floor")).to_contain_text("crm.sync_contacts1")
    expect(card(page, "Meters near their limits")).to_contain_text("420 of 500")
    expect(card(page, "Rules that deny most")).to_contain_text("Unknown action1")
    page.get_by_role("link", name="no-outside-mail").click()
    expect(page.locator("tbody tr")).to_contain_text(["email.send"])
    expect(page.locator("tbody tr")).to_have_count(1)


def test_the_switches_act_at_once_and_show_on_every_page(tenant, browse):
    page, approver = browse(tenant), browse(tenant, tenant.add_key("approver"))
    confirm(page, f"Observe {tenant.slug}")
    expect(page.get_by_role("banner")).to_contain_text("Observing")
    assert tenant.resolve("refund.execute", {"amount": 5000})["verdict"] == "allow"
    confirm(page, f"Pause {tenant.slug}")
    expect(card(page, "What enforcing would have stopped")).to_contain_text("refund.execute denied1")
    assert tenant.resolve("free.a")["code"] == "paused"
    expect(approver.get_by_role("banner")).to_contain_text("Paused")
    expect(approver.get_by_role("main")).to_contain_text("Observe mode.")
    press(page, "Resume")
    confirm(page, f"Enforce {tenant.slug}")
    expect(page.get_by_role("banner")).to_contain_text("Enforcing")
    assert tenant.resolve("refund.execute", {"amount": 5000})["rule"] == "huge"


def test_each_decision_is_counted_once_whoever_summarises_it_and_a_sample_says_that_it_is_one(serve, postgres, browse):
    tenant = Tenant(serve(), 'rules: [{id: reads, action: "get_*", effect: allow}]')
    at_once(8, lambda _: [tenant.resolve(action) for action in ["get_a", "get_b", "drop_c"] * 25])
    # Each sweeps as it starts.
    at_once(2, lambda _: serve())
    eventually(lambda: postgres.sql(serve.database, "SELECT 1 FROM summaries"))
    tenant.resolve("drop_c")
    page = browse(tenant)
    expect(page.locator(".totals a")).to_have_text(["Allowed 400", "Rewritten 0", "Held 0", "Denied 201"])
    expect(page.get_by_role("main")).not_to_contain_text("estimates")

    postgres.sql(serve.database, "UPDATE summaries SET hour = hour - 72")
    page.reload()
    expect(page.locator(".totals a").first).not_to_have_text("Allowed 400")
    page.get_by_role("link", name="7 days").click()
    expect(page.locator(".totals a").first).to_have_text("Allowed 400")

    # Copies of the last record stand in for heavy traffic.
    postgres.sql(
        serve.database,
        """WITH grown AS (UPDATE heads SET size = size + 20000 RETURNING size - 20001 AS last)
           INSERT INTO records SELECT tenant, seq + n, seal, tags, hashes, body
           FROM records JOIN grown ON seq = last, generate_series(1, 20000) n""",
    )
    page.reload()
    expect(page.get_by_role("main")).to_contain_text("these counts are estimates")
    assert abs(int(re.sub(r"\D", "", page.locator(".totals a").last.inner_text())) - 20_201) < 50


def test_filters_stay_in_the_address_and_on_later_pages(tenant, browse):
    resource = "a&b=c #d+%20"
    for number in range(52):
        tenant.resolve(f"free.n{number}", resource=resource)
    tenant.resolve("free.other")
    page = browse(tenant, tenant.add_key("auditor"))
    page.get_by_role("link", name="Decisions").click()
    page.get_by_label("Resource").fill(resource)
    press(page, "Filter")
    expect(page.locator("tbody tr").first).to_contain_text("free.n51")
    page.get_by_role("link", name="Older").click()
    page.reload()
    expect(page.locator("tbody a")).to_have_text(["free.n1", "free.n0"])
    expect(page.get_by_label("Resource")).to_have_value(resource)

    page.goto(address(tenant, "decisions?until=2001-01-01T00:00"))
    expect(page.get_by_text("No decision matches")).to_be_visible()
    assert page.goto(address(tenant, "decisions?since=yesterday&agent=desk")).status == 422
    expect(page.get_by_role("alert")).to_contain_text("since")
    expect(page.get_by_label("Agent")).to_have_value("desk")


def test_a_decision_shows_the_rules_of_its_day_its_outcome_and_a_receipt_that_verifies(tenant, browse):
    decision, page = tenant.resolve("refund.execute", {"amount": 40}), browse(tenant, tenant.add_key("auditor"))
    ok(tenant.agent("POST", f"/decisions/{decision['decision_id']}/outcome", json={"ok": False, "ms": 1234}))
    tenant.set_policy("rules: []")
    page.goto(address(tenant, f"decisions/{decision['decision_id']}"))
    expect(card(page, "Outcome")).to_contain_text("FailedTook1,234.0 ms")
    rules = card(page, "Rule by rule").get_by_role("listitem")
    expect(rules.locator(".badge")).to_have_text(["Decided", "No match", "No match"])
    expect(rules.first).to_contain_text("params.amount <= 100params.amount = 40")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the receipt").click()
    assert decision["decision_id"] in download.value.path().read_text()
    tenant.cli("log", "verify", "--file", download.value.path(), "--key", tenant.cli("log", "key").stdout.strip())
