"""Hooks for schemathesis. They see to it that the service is never told to call a host that was made up."""

import os

import schemathesis

MOCK, OWN_KEY = os.environ["MOCK_URL"], os.environ["OWN_KEY_ID"]


def pinned(value):
    """Webhooks and issuers name their hosts under `url`, in JSON or in the text of a policy."""
    if isinstance(value, dict):
        return {key: MOCK if key == "url" and isinstance(one, str) else pinned(one) for key, one in value.items()}
    if isinstance(value, list):
        return [pinned(one) for one in value]
    if isinstance(value, str):
        return value.replace("url", "lru")
    return value.replace(b"url", b"lru") if isinstance(value, bytes) else value


@schemathesis.hook
def before_call(_, case, **__):
    if (body := pinned(case.body)) != case.body:
        case.body = body
    # Without its key, the rest of a run would see nothing but 401.
    if case.method == "DELETE" and (case.path_parameters or {}).get("id") == OWN_KEY:
        case.path_parameters["id"] = "another"
