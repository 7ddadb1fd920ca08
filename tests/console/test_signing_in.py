import json
import re

import httpx
import pytest
from harness import ROOT, Tenant, eventually, ok
from playwright.sync_api import expect

from .browsing import Visitor, address, link

SOURCE = "".join(path.read_text() for path in (ROOT / "crates/server/src/console/pages").glob("*.rs"))
# Read from the source, so that no page can be added and left out here.
ROUTES = re.findall(r'\.route\(\s*"/console/\{slug\}/([\w/{}-]+)"', SOURCE)
OPEN_TO = {"overview": "auditor", "decisions": "auditor", "approvals": "approver"}


def sign_in(replica, key, **fields):
    return httpx.post(f"{replica.url}/console/sign-in", data={"key": key, **fields}, verify=False)


def size_of_log(postgres, database, tenant):
    return postgres.sql(database, "SELECT size FROM heads JOIN tenants ON id = tenant WHERE slug = %s", tenant.slug)


def test_the_link_of_assent_console_signs_in_once(tenant, browse):
    url = tenant.cli("console", "--print").stdout.strip()
    assert httpx.head(url, verify=False).is_success
    first, second = browse(), browse()
    first.goto(url)
    assert first.url == address(tenant, "overview")
    assert second.goto(url).status == 401
    expect(second.get_by_role("alert")).to_contain_text("has been used or has expired")
    assert second.context.cookies() == []


def test_assent_console_hands_its_link_to_the_desktop(tenant, tmp_path):
    for name in "xdg-open", "open":
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
        (tmp_path / name).chmod(0o755)
    printed, opened = tenant.cli("console", env={"PATH": str(tmp_path)}).stdout, tmp_path / "opened"
    assert eventually(lambda: opened.exists() and opened.read_text()) == printed
    assert json.loads(tenant.cli("console", "--json").stdout).keys() == {"url", "expires_at"}


def test_only_a_persons_key_signs_in(tenant):
    keys = "", "wrong", tenant.agent_key, tenant.add_key("enforcer"), f" {tenant.add_key('auditor')}\n"
    answers = [sign_in(tenant.replica, key) for key in keys]
    assert [answer.status_code for answer in answers] == [401, 401, 403, 403, 303]
    assert ["set-cookie" in answer.headers for answer in answers] == [False] * 4 + [True]


def test_signing_in_leads_only_to_the_tenants_own_pages(tenant):
    own = f"/{tenant.slug}/decisions?agent=a%26b"
    assert sign_in(tenant.replica, tenant.admin_key, next=own).headers["location"] == f"/console{own}"
    for target in "//example.com", "https://example.com", "/other/keys", f"/{tenant.slug}/\r\nX: y":
        assert (
            sign_in(tenant.replica, tenant.admin_key, next=target).headers["location"]
            == f"/console/{tenant.slug}/overview"
        )


def test_the_cookie_is_kept_from_scripts_and_other_sites_and_follows_the_public_address(tenant, serve):
    def attributes(tenant):
        return set(sign_in(tenant.replica, tenant.admin_key).headers["set-cookie"].split("; "))

    assert {"HttpOnly", "SameSite=Lax", "Path=/console"} <= attributes(tenant) and "Secure" not in attributes(tenant)
    proxied = Tenant(serve(PUBLIC_URL="https://example.com/gate"))
    assert {"HttpOnly", "SameSite=Lax", "Path=/gate/console", "Secure"} <= attributes(proxied)
    assert link(proxied).startswith("https://example.com/gate/console/link?token=")


def test_a_sign_in_holds_on_every_replica_until_it_is_ended_and_opens_nothing_else(
    tenant, replicas, postgres, database
):
    leaving, ageing, unused = Visitor(tenant), Visitor(tenant), link(tenant)
    assert leaving.get("keys", replicas[1]).status_code == 200
    cookie, token = {"Cookie": f"assent_console={leaving.cookie}"}, unused.split("=")[1]
    assert tenant.replica.request("GET", f"/tenants/{tenant.slug}/keys", headers=cookie).status_code == 401
    assert httpx.get(address(tenant, "keys"), headers={"Cookie": f"assent_console={token}"}).status_code == 303
    assert httpx.get(address(Tenant(replicas[0]), "keys"), headers=cookie).status_code == 404
    kept = postgres.dump(database) + replicas[0].log_text().encode()
    assert leaving.cookie.encode() not in kept and token.encode() not in kept

    leaving.post("sign-out")
    assert httpx.get(address(tenant, "keys", replicas[1]), headers=cookie).status_code == 303
    assert ageing.get("keys").status_code == 200
    postgres.sql(database, "UPDATE sign_ins SET expires = 1 FROM tenants WHERE id = tenant AND slug = %s", tenant.slug)
    assert (ageing.get("keys").status_code, httpx.get(unused).status_code) == (303, 401)


@pytest.mark.parametrize("role", ["auditor", "approver"])
def test_each_role_is_offered_and_let_into_its_own_pages_alone(tenant, role, browse, postgres, database):
    held, key = tenant.resolve("refund.execute", {"amount": 500}), tenant.add_key(role)
    visitor, before = Visitor(tenant, key), size_of_log(postgres, database, tenant)
    assert len(ROUTES) > 25
    for route in ROUTES:
        path = route.format(id=held["approval"]["id"])
        if OPEN_TO.get(route.split("/")[0]) != role:
            assert {visitor.get(path).status_code, visitor.post(path).status_code} - {405} == {403}, route
    assert size_of_log(postgres, database, tenant) == before

    page = browse(tenant, key)
    sections = page.get_by_role("navigation", name="Sections").get_by_role("link")
    expect(sections).to_contain_text([name.title() for name, whose in OPEN_TO.items() if whose == role])
    expect(sections).to_have_count(list(OPEN_TO.values()).count(role))
    expect(page.get_by_role("button")).to_have_text(["Sign out"])


def test_no_get_and_no_form_from_elsewhere_changes_anything(tenant, postgres, database):
    held, admin, other = tenant.resolve("refund.execute", {"amount": 500}), Visitor(tenant), Visitor(tenant)
    before = size_of_log(postgres, database, tenant)
    for route in [*ROUTES, "sign-out"]:
        path = route.format(id="desk" if route.startswith("agents") else held["approval"]["id"])
        admin.get(f"{path}?csrf={admin.token}&id=new&name=new&role=admin")
        refused = [
            admin.post(path, csrf=""),
            admin.post(path, csrf=other.token),
            admin.post(path, {"Origin": "https://example.com"}),
            admin.post(path, {"Sec-Fetch-Site": "same-site"}),
        ]
        assert {answer.status_code for answer in refused} == {403}, route
    assert size_of_log(postgres, database, tenant) == before
    foreign = {"data": {"key": tenant.admin_key}, "headers": {"Sec-Fetch-Site": "cross-site"}}
    assert httpx.post(f"{tenant.replica.url}/console/sign-in", **foreign).status_code == 403
    assert admin.post("pause").status_code == 303 and ok(tenant.admin("GET"))["paused"]


def test_every_answer_forbids_inline_script_other_hosts_and_framing(tenant):
    admin = Visitor(tenant)
    for answer in admin.get("overview"), admin.get("nothing"), tenant.replica.request("GET", "/console/sign-in"):
        policy = dict(part.split(" ", 1) for part in answer.headers["content-security-policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'"}
        assert answer.headers["content-type"] == "text/html; charset=utf-8"
