from harness import ok
from playwright.sync_api import expect

from .browsing import address, press

REFUND = "refund.execute", {"amount": 500}


def test_a_held_call_runs_once_a_person_follows_its_link_signs_in_and_approves_it_by_keyboard(tenant, browse):
    held, key = tenant.resolve(*REFUND, resource="TX-456"), tenant.add_key("approver", "Finance")
    page = browse(viewport={"width": 375, "height": 700})
    page.goto(held["approval"]["url"])
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type(key + "\n")
    for text in "desk", "refund.execute", "TX-456", "amount500", held["reason"].replace("`", ""), "Cannot be undone":
        expect(page.get_by_role("main")).to_contain_text(text)
    assert tenant.resolve(*REFUND, resource="TX-456")["verdict"] == "escalate"

    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.name") == "note":
            break
    page.keyboard.type("Checked.\nGo ahead.")
    for stroke in "Tab", "Tab", "Enter":
        page.keyboard.press(stroke)
    expect(page.get_by_role("status")).to_contain_text("Approved by Finance")
    assert ok(tenant.agent("GET", f"/approvals/{held['approval']['id']}"))["settled"]["note"] == "Checked.\nGo ahead."
    assert [tenant.resolve(*REFUND, resource="TX-456")["code"] for _ in range(2)] == ["approved", "approval_required"]


def test_the_queue_follows_any_replica_and_a_rejection_denies_the_call(tenant, replicas, browse):
    page = browse(tenant, tenant.add_key("approver"))
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    tenant.resolve(*REFUND, via=replicas[1])
    expect(page.get_by_role("link", name="Approvals 1 waiting")).to_be_visible()
    page.get_by_role("link", name="refund.execute").click()
    press(page, "Reject")
    expect(page.get_by_role("status")).to_contain_text("Rejected by approver")
    assert tenant.resolve(*REFUND)["code"] == "approval_rejected"


def test_an_answer_that_comes_second_changes_nothing_and_keeps_its_note(tenant, browse):
    held, page = tenant.resolve(*REFUND), browse(tenant)
    page.goto(held["approval"]["url"])
    page.get_by_label("Note").fill("Looks fine.")
    ok(tenant.approve(held, "reject"))
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("no longer pending")
    expect(page.get_by_label("Your note")).to_have_value("Looks fine.")
    assert tenant.resolve(*REFUND)["code"] == "approval_rejected"


def test_an_approval_shows_the_whole_call_with_hidden_characters_as_escapes_and_no_secret(tenant, browse):
    tenant.set_policy("fallback: escalate")
    call = {"to": "DE89\u202e1234", "deep": [{"a\u200b": "x" * 40_000 + "END"}], "n": "40", "password": "hunter2"}
    page = browse(tenant)
    page.goto(tenant.resolve("pay\u2066", call, resource="\U000e0041")["approval"]["url"])
    text = page.get_by_role("main").inner_text()
    for seen in r"DE89\u202e1234", r"a\u200b", r"pay\u2066", r"\udb40\udc41", "x" * 40_000 + "END":
        assert seen in text
    expect(page.locator("q")).to_have_text("40")
    approval = page.content()
    page.goto(address(tenant, "approvals"))
    for hidden in "\u202e", "\u200b", "\u2066", "\U000e0041", "hunter2":
        assert hidden not in approval + page.content()


def test_an_approval_shows_its_meters_against_their_limits(desk, browse):
    page = browse(desk, desk.add_key("approver"))
    page.get_by_role("link", name="TX-981").click()
    expect(page.get_by_role("listitem").filter(has_text="daily_refunds")).to_contain_text("420 of 500 in 24 hours")


def test_an_approval_can_be_withdrawn_until_it_is_used(tenant, browse):
    held = tenant.resolve("refund.execute", {"amount": 500})
    page = browse(tenant)
    page.goto(held["approval"]["url"])
    press(page, "Approve")
    press(page, "Withdraw")
    expect(page.get_by_role("status")).to_contain_text("Rejected by admin")
    assert tenant.resolve("refund.execute", {"amount": 500})["code"] == "approval_rejected"
