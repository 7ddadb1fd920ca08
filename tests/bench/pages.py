"""The console's pages, as requests of an admin who is signed in."""

import functools
from urllib.parse import urlencode

from console.browsing import Visitor, address
from harness import ok


def requests(tenant, policy, filters):
    """A function that fetches each page, by its path. `policy` is live, and escalates what it does not name."""
    admin, (newest, *_) = Visitor(tenant), ok(tenant.admin("GET", "/decisions"))["items"]
    held, live = tenant.resolve("unnamed")["approval"]["id"], tenant.set_policy(policy)["version"]
    paths = ["overview", "overview?period=30d", "approvals", "approvals?show=all", f"approvals/{held}"]
    # The console's times are in UTC, and do not say so.
    paths += [f"decisions?{urlencode(one).removesuffix('Z')}" for one in filters]
    paths += [f"decisions/{newest['decision_id']}", f"decisions/{newest['decision_id']}/receipt"]
    paths += ["policy", "policy/versions", "policy/versions/1", "agents", "keys", "webhooks"]
    draft = {"source": policy.replace("<=", "<", 3), "base": live, "agent": "desk", "action": newest["action"]}
    posts = {path: posting(admin, path, draft) for path in ("policy/try", "policy/review")}
    return {path: functools.partial(admin.get, path) for path in paths} | posts


def posting(admin, path, fields):
    """The form is encoded beforehand: for a large policy, that takes Python as long as the page takes the service."""
    form, headers = urlencode({"csrf": admin.token} | fields), {"content-type": "application/x-www-form-urlencoded"}
    return functools.partial(admin.http.post, address(admin.tenant, path), content=form, headers=headers)
