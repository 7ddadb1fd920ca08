import re

from harness.load import at_once
from playwright.sync_api import expect

from .browsing import Visitor, address, press


def editor(browse, tenant):
    page = browse(tenant)
    page.goto(address(tenant, "policy"))
    return page


def edit(page, old, new):
    draft = page.get_by_label("Draft")
    assert old in draft.input_value()
    draft.fill(draft.input_value().replace(old, new))


def live(tenant):
    return tenant.admin("GET", "/policy").text


def test_a_policy_is_edited_refused_with_its_error_fixed_and_published(tenant, browse):
    for amount in 40, 700, 800:
        tenant.resolve("refund.execute", {"amount": amount})
    before, page = live(tenant), editor(browse, tenant)
    edit(page, "roles: {support: {}}", "\n# Größe & </textarea>\nroles: {support: {}}")
    edit(page, "params.amount > 1000", "params.ammount > 600")
    typed = page.get_by_label("Draft").input_value()
    press(page, "Review changes")
    expect(page.get_by_role("alert")).to_contain_text("1 error")
    expect(page.get_by_label("Errors and warnings")).to_contain_text("did you mean amount?")
    expect(page.locator(".gutter .bad")).to_have_text("10")
    expect(page.get_by_label("Draft")).to_have_value(typed)
    page.get_by_role("link", name="Line 10").click()
    assert page.evaluate("document.activeElement.selectionStart") in range(
        typed.index("params.amm"), typed.index("> 600")
    )

    edit(page, "ammount", "amount")
    press(page, "Review changes")
    press(page, "Keep editing")
    press(page, "Review changes")
    expect(page.locator("del")).to_contain_text("params.amount > 1000")
    expect(page.locator("ins").last).to_contain_text("params.amount > 600")
    expect(page.get_by_role("main")).to_contain_text("2 verdicts would change, of 3 calls on record")
    expect(page.locator(".change")).to_have_text("refund.executeHeldbecomesDeniedby huge2 calls")
    assert live(tenant) == before
    press(page, "Publish version 2")
    expect(page.get_by_role("status")).to_contain_text("Version 2 is live")
    assert live(tenant) == typed.replace("ammount", "amount")
    assert tenant.resolve("refund.execute", {"amount": 700})["rule"] == "huge"


def test_a_backtest_says_that_it_left_calls_out_and_goes_further_when_asked(tenant, browse):
    at_once(8, lambda _: [tenant.resolve("free.a") for _ in range(130)])
    page = editor(browse, tenant)
    edit(page, "free.*", "gratis.*")
    press(page, "Review changes")
    expect(page.get_by_role("main")).to_contain_text("of the newest 1,000 calls")
    press(page, "Replay up to 100,000 records")
    expect(page.get_by_role("main")).to_contain_text("1,040 verdicts would change, of 1,040 calls")


def test_a_call_is_tried_against_the_draft_and_leaves_no_record(tenant, browse):
    page = editor(browse, tenant)
    edit(page, "> 1000", "> 600")
    page.get_by_label("Arguments").fill('{"amount": ')
    page.get_by_label("Action").fill("refund.execute")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The arguments cannot be read")
    expect(page.get_by_label("Arguments")).to_have_value('{"amount": ')
    page.get_by_label("Arguments").fill('{"amount": 700}')
    press(page, "Try the call")
    expect(page.locator("#trial")).to_contain_text("Denied")
    expect(page.locator("#trial li").filter(has_text="Decided")).to_contain_text("params.amount > 600")
    assert tenant.decisions() == []


def test_two_people_editing_never_overwrite_each_other(tenant, browse):
    first, second, third = (editor(browse, tenant) for _ in range(3))
    edit(first, "free.*", "gratis.*")
    edit(second, "min: 0.01", "min: 5")
    edit(third, "free.*", "libre.*")
    for page in second, first:
        press(page, "Review changes")
    press(first, "Publish version 2")
    expect(first.get_by_role("status")).to_be_visible()

    press(second, "Publish version 2")
    expect(second.get_by_role("alert")).to_contain_text("their changes and yours")
    assert "min: 5" not in live(tenant)
    press(second, "Review changes")
    press(second, "Publish version 3")
    expect(second.get_by_role("status")).to_be_visible()
    assert "min: 5" in live(tenant) and "gratis.*" in live(tenant)

    press(third, "Review changes")
    expect(third.get_by_role("alert")).to_contain_text("the same lines")
    draft = third.get_by_label("Draft").input_value()
    assert draft.index("<<<<<<<") < draft.index("libre.*") < draft.index("gratis.*")
    press(third, "Review changes")
    expect(third.get_by_role("alert")).to_contain_text("The live policy is unchanged")


def test_a_version_is_restored_only_over_the_one_that_its_page_showed(tenant, browse):
    first, page = live(tenant), browse(tenant)
    tenant.set_policy("rules: []")
    page.goto(address(tenant, "policy/versions"))
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator("del")).to_contain_text("rules: []")
    tenant.set_policy("fallback: escalate")
    press(page, "Restore this version")
    expect(page.get_by_role("alert")).to_contain_text("now version 3")
    press(page, "Restore this version")
    expect(page.get_by_role("status")).to_contain_text("Version 4 is live")
    assert live(tenant) == first


def test_an_empty_draft_is_not_published(tenant):
    before, admin = live(tenant), Visitor(tenant)
    for step in "policy/review", "policy/publish":
        assert "The policy is empty" in admin.post(step, source=" \r\n", base=1).text
    assert live(tenant) == before


def test_a_draft_outlives_the_sign_in_that_it_was_written_under(tenant, browse):
    page = editor(browse, tenant)
    page.get_by_label("Draft").fill("# an hour's work")
    page.context.clear_cookies()
    press(page, "Review changes")
    expect(page.get_by_role("heading")).to_have_text("You are signed out")
    expect(page.get_by_label("What you wrote")).to_have_value("# an hour's work")


def test_going_back_to_a_draft_never_undoes_what_was_published_meanwhile(tenant, browse):
    page = editor(browse, tenant)
    edit(page, "min: 0.01", "min: 5")
    press(page, "Review changes")
    expect(page.get_by_role("heading", level=1)).to_have_text("Review changes")
    tenant.set_policy(live(tenant) + "  - {id: no-wipe, action: wipe, effect: deny}\n")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("Version 2 is live now")
    expect(page.get_by_label("Draft")).to_have_value(re.compile("min: 5"))
    press(page, "Review changes")
    expect(page.get_by_role("alert")).to_contain_text("Someone published version 2")
    press(page, "Review changes")
    press(page, "Publish version 3")
    expect(page.get_by_role("status")).to_contain_text("Version 3 is live")
    assert "min: 5" in live(tenant) and "no-wipe" in live(tenant)

    tenant.set_policy("rules: []")
    page.reload()
    expect(page.get_by_label("Draft")).to_have_value("rules: []")
