"""A request that an API could read otherwise than the rules did is not forwarded."""

import json

import pytest
import yaml
from harness import run

PASSWORD = {"$ref": "#/components/schemas/Text", "writeOnly": True}
POLICY = """
actions:
  api.put: {open: true, params: {body: {type: object, open: true, fields: {kind: {type: string, optional: true}}}}}
rules:
  - {id: all, action: "api.*", effect: allow}
  - {id: no-admins, action: api.put, when: has(params.body.kind) && params.body.kind == "admin", effect: deny}
  - {id: closed, action: api.closed, effect: deny}
"""


def document(paths):
    return json.dumps({"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Text": {"type": "string"}}}})


def taking(media_type, schema):
    return document(
        {"/a": {"put": {"operationId": "put", "requestBody": {"content": {media_type: {"schema": schema}}}}}}
    )


@pytest.mark.parametrize("schema", [{"type": "object"}, {}, {"type": "string", "format": "binary"}])
def test_a_body_of_any_type_cannot_pass_a_rule_in_another_notation(gateways, schema):
    gateways.tenant.set_policy(POLICY)
    client, received = gateways.rest("--openapi", gateways.file(taking("*/*", schema)))

    def status(media_type, content):
        return client.put("/a", content=content, headers={"content-type": media_type}).status_code

    assert status("application/json", '{"kind": "admin"}') == 403
    for media_type in "application/yaml", "application/cbor", "application/octet-stream", "image/png", "text/plain":
        assert status(media_type, '{"kind": "admin"}') == 400
    for lenient in '{"kind": "admin", "a": NaN} x', "kind: admin", '{"kind": "admin"}'.encode("utf-16"):
        assert status("application/octet-stream", lenient) == 400
    assert (status("application/yaml", "kind: admin"), received) == (400, [])
    assert status("application/json", '{"kind": "user"}') == 200
    assert status("image/png", b"\x89PNG") == (400 if schema == {"type": "object"} else 200)


@pytest.mark.parametrize(
    "path", ["/items/{id}#delete", "/items/{id}?force=true", "/items//all", "/items/./all", "/items/all "]
)
def test_a_path_that_no_request_can_have_is_an_error(path):
    text = document({path: {"post": {}}, "/items/{id}": {"get": {}}})
    assert "a path cannot hold" in run("policy", "init", "--name", "api", "--openapi", "-", input=text, status=1).stderr


@pytest.mark.parametrize(("closed", "sent"), [("/items/a%20b", "/items/a%20b"), ("/items/all/", "/items/all")])
def test_no_request_for_a_closed_operation_passes_as_its_sibling(gateways, closed, sent):
    gateways.tenant.set_policy(POLICY)
    paths = {closed: {"get": {"operationId": "closed"}}, "/items/{id}": {"get": {"operationId": "open"}}}
    client, _ = gateways.rest("--openapi", gateways.file(document(paths)))
    assert [client.get(path).status_code for path in (sent, "/items/7")] == [403, 200]


@pytest.mark.parametrize(
    "field",
    [
        PASSWORD,
        {"$ref": "#/components/schemas/Text", "format": "password"},
        {"anyOf": [PASSWORD, {"type": "null"}]},
        {"anyOf": [{"type": "string"}, {"type": "null"}], "writeOnly": True},
        {"type": "array", "items": {"type": ["string", "null"], "writeOnly": True}},
        {"type": "object", "additionalProperties": {"type": "string", "writeOnly": True}},
        {"type": "object", "additionalProperties": PASSWORD},
        {"type": "object", "patternProperties": {"^a": {"type": "string", "writeOnly": True}}},
    ],
)
def test_a_draft_keeps_every_write_only_value_secret(field):
    text = taking("application/json", {"type": "object", "properties": {"pin": field, "name": {"type": "string"}}})
    draft = yaml.safe_load(run("policy", "init", "--name", "api", "--openapi", "-", input=text).stdout)
    fields = draft["actions"]["api.put"]["params"]["body"]["fields"]
    assert (fields["pin"].get("secret"), fields["name"].get("secret")) == (True, None)


def test_a_lookup_calls_no_operation_that_writes(gateways):
    gateways.tenant.set_policy("actions: {api.cancel: {risk: {verb: delete}}}")
    paths = {"/cancel": {"get": {"operationId": "cancel"}}, "/a": {"get": {"operationId": "read"}}}
    config = "tools: {read: {facts: {x: {tool: cancel}}}}"
    client, received = gateways.rest("--openapi", gateways.file(document(paths)), config=config)
    assert (client.get("/a").json()["code"], received) == ("lookup_failed", [])


def test_a_secret_in_the_path_is_not_recorded_as_the_resource(gateways):
    token = {"name": "token", "in": "path", "required": True, "schema": {"type": "string"}}
    paths = {"/reset/{token}": {"post": {"operationId": "reset", "parameters": [token]}}}
    gateways.tenant.set_policy(POLICY)
    client, received = gateways.rest("--openapi", gateways.file(document(paths)))
    assert (client.post("/reset/Zq7%40Kw93").status_code, len(received)) == (200, 1)
    assert gateways.tenant.decisions()[0]["resource"] == "/reset/[secret]"
