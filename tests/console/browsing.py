import re

import httpx
from harness import ok


def link(tenant, key=None):
    return ok(tenant.admin("POST", "/console-links", key))["url"]


def address(tenant, path, via=None):
    return f"{(via or tenant.replica).url}/console/{tenant.slug}/{path}"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page, name)
    page.get_by_role("dialog").get_by_role("button").last.click()


class Visitor:
    """Signed in, without a browser: for requests that no page offers."""

    def __init__(self, tenant, key=None):
        self.tenant, self.http = tenant, httpx.Client(timeout=30, verify=False)
        self.token = re.search(
            'name="csrf" value="(.+?)"', self.http.get(link(tenant, key), follow_redirects=True).text
        )[1]
        self.cookie = self.http.cookies["assent_console"]

    def get(self, path, via=None):
        return self.http.get(address(self.tenant, path, via))

    def post(self, path, headers=None, **fields):
        return self.http.post(address(self.tenant, path), data={"csrf": self.token, **fields}, headers=headers)
