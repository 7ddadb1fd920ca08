import contextlib
import functools
import hashlib
import http.client
import json
import re
from pathlib import Path

import jwt
import pytest
import yaml
from harness import problem, run

DOCUMENT = """
openapi: 3.1.0
paths:
  /docs/{page}: {get: {operationId: getPage}, delete: {operationId: getRidOfPage}}
  /docs/admin: {get: {operationId: getAdmin}}
  /billing/{id}: {get: {operationId: getBill}}
  /refunds:
    post:
      operationId: refund
      parameters: [{name: amount, in: query, schema: {type: [integer, "null"]}}]
      requestBody: {content: {application/json: {}, application/xml: {}}}
"""
POLICY = """
actions: {api.refund: {params: {amount: integer, body: {type: any, optional: true}}}}
rules:
  - {id: rest, action: "api.*", effect: allow}
  - {id: closed, action: [api.getBill, api.getAdmin], effect: deny}
  - {id: cap, action: api.refund, effect: rewrite, rewrite: [{cap: amount, max: 100}]}
"""
COUNTS = {"petstore.json": 3, "petstore.yaml": 3, "petstore-expanded.json": 4, "petstore-expanded.yaml": 4}
COUNTS |= {"swagger-petstore.yaml": 19, "ory-hydra.json": 52}


@pytest.fixture
def api(gateways):
    gateways.tenant.set_policy(POLICY)
    return gateways.rest("--openapi", gateways.file(DOCUMENT))


def status_of(client, target):
    """httpx would tidy the target."""
    with contextlib.closing(http.client.HTTPConnection(client.base_url.host, client.base_url.port)) as connection:
        connection.request("GET", target)
        return connection.getresponse().status


def operations(path):
    if path.suffix == ".json":
        paths = json.loads(path.read_text())["paths"]
        return [(method, route, one["operationId"]) for route, item in paths.items() for method, one in item.items()]
    found = []
    for route, item in re.findall(r"^  (/\S+):\n((?:(?:    .*)?\n)*)", path.read_text(), re.M):
        found += [
            (m, route, name) for m, name in re.findall(r"^    (\w+):\n.*?operationId: ([^\n]+)", item, re.M | re.S)
        ]
    return found


@pytest.mark.parametrize("name", COUNTS)
def test_a_public_document_drafts_a_policy_and_routes_every_operation(gateways, test_data, name):
    path = test_data / "openapi" / name
    run("policy", "validate", "--strict", "-", input=run("policy", "init", "--name", "api", "--openapi", path).stdout)
    gateways.tenant.set_policy('rules: [{id: all, action: "api.*", effect: allow}]')
    client, received = gateways.rest("--openapi", path)
    for method, route, operation in operations(path):
        target = re.sub(r"{\w+}", "7", route)
        assert client.request(method, target).status_code == 200
        assert received[-1][:2] == (method.upper(), f"/v1{target}")
        claims = jwt.decode(received[-1].headers["assent-verdict"], options={"verify_signature": False})
        assert f'"api.{operation.replace(" ", "_")}"' in json.dumps(claims)
    assert len(received) == COUNTS[name]


def test_a_path_that_the_api_could_read_as_another_is_refused(api):
    client, received = api
    paths = "/billing/x /docs/../billing/x /docs/%2E%2E/billing/x //billing/x /billing%2Fx /billing;v=1/x /docs/.."
    for path in [*paths.split(), "/docs/..%2Fbilling%2Fx", "/docs/%252e", "/docs/ADMIN", "/docs/%61dmin"]:
        assert status_of(client, path) in (400, 403), path
    assert problem(client.delete("/docs/admin")) == (403, "unknown_operation")
    assert client.get("/docs/a b").status_code == 200
    assert [one.path for one in received] == ["/v1/docs/a%20b"]


def test_escapes_are_decoded_once_and_only_if_every_server_reads_them_alike(gateways):
    gateways.tenant.set_policy(POLICY)
    document = "openapi: 3.1.0\npaths: {/find: {get: {operationId: find, parameters: [{name: q, in: query}]}}}"
    client, received = gateways.rest("--openapi", gateways.file(document))
    for text in "%", "a%2", "%zz", "%+1", "%%41", "%u0041", "%00", "%C3", "%C0%AF":
        assert [status_of(client, target) for target in (f"/find?q={text}", f"/{text}")] == [400, 400], text
    assert status_of(client, "/find?%71=%c3%A9+%2B%2541%26,:/") == 200
    assert [one["parameters"] for one in gateways.tenant.decisions()] == [{"q": "é +%41&,:/"}]
    assert [one.path for one in received] == ["/v1/find?q=%C3%A9%20%2B%2541%26,:/"]


def test_headers_that_point_at_the_api_point_at_the_gateway(gateways):
    def answer(request):
        base = f"http://{request.headers['host']}/v1"
        links = f'<{base}/docs/b?n=2>; rel="next", <https://other.example/v1/a>; rel="help"'
        return 200, b"", {"location": f"{base}/docs/c", "link": links}

    gateways.tenant.set_policy(POLICY)
    response = gateways.rest("--openapi", gateways.file(DOCUMENT), answer=answer)[0].get("/docs/a")
    assert response.headers["location"] == "/docs/c"
    assert [link["url"] for link in response.links.values()] == ["/docs/b?n=2", "https://other.example/v1/a"]


def test_a_gateway_does_not_start_on_a_document_whose_pinned_operation_has_changed(gateways):
    gateways.tenant.set_policy(POLICY)
    document, config = gateways.file(DOCUMENT.replace("getRidOf", "delete")), gateways.file("")
    flags = "--name", "api", "--openapi", document, "--config", config

    def serves():
        return gateways.rest("--openapi", document, config=config.read_text())[0].get("/docs/a").is_success

    run("tools", "audit", *flags, "--pin")
    assert serves()
    document.write_text(document.read_text().replace('[integer, "null"]', "string"))
    addresses = "--listen", "127.0.0.1:0", "--upstream", gateways.tenant.replica.url
    assert "`refund` is not the operation" in gateways.tenant.cli("proxy", "http", *flags, *addresses, status=1).stderr
    assert "`refund`: its definition has changed" in run("tools", "audit", *flags, status=1).stdout
    run("tools", "audit", *flags, "--pin")
    assert serves()


def test_a_callers_headers_do_not_pose_as_the_gateways(api):
    client, received = api
    forged = {"assent-verdict": "forged", "authorization": "Bearer x", "x-http-method-override": "DELETE"}
    assert client.get("/docs/a", headers=forged | {"connection": "assent-verdict"}).status_code == 200
    assert forged.keys() & received[0].headers.keys() == {"assent-verdict"}
    assert jwt.get_unverified_header(received[0].headers["assent-verdict"])["typ"] == "verdict+jwt"


def test_a_request_with_no_single_reading_is_refused(api):
    client, received = api
    as_json = {"content-type": "application/json"}
    for query, content, headers in [
        ("amount=1&amount=900", "", {}),
        ("amount=010", "", {}),
        ("amount=1&_method=DELETE", "", {}),
        ("amount=1", '{"a": 1, "a": 2}', as_json),
        ("amount=1", "{}", {}),
        ("amount=1", "{}", as_json | {"content-encoding": "gzip"}),
        ("amount=1", "<a/>", {"content-type": "application/xml"}),
    ]:
        assert problem(client.post(f"/refunds?{query}", content=content, headers=headers)) == (
            400,
            "unreadable_request",
        )
    assert received == []


@pytest.mark.parametrize(("status", "again"), [(422, 422), (408, 403), (499, 403), (500, 403), (303, 403)])
def test_a_charge_stays_if_the_api_may_have_acted(gateways, status, again):
    gateways.tenant.set_policy(POLICY + "meters: [{id: once, max: 1, release: on_error}]")
    client, _ = gateways.rest("--openapi", gateways.file(DOCUMENT), answer=lambda _: (status, b""))
    assert [client.post("/refunds?amount=1").status_code for _ in range(2)] == [status, again]


def test_a_patch_clears_no_field_behind_the_rules_backs(gateways):
    gateways.tenant.set_policy(POLICY)
    patch = "{patch: {operationId: %s, requestBody: {content: {application/merge-patch+json: {}}}}}"
    document = gateways.file(f"openapi: 3.1.0\npaths: {{/a: {patch % 'editA'}, /b: {patch % 'editB'}}}")
    client, received = gateways.rest("--openapi", document, config="tools: {editB: {clears: true}}")
    send = functools.partial(client.patch, headers={"content-type": "application/merge-patch+json"})
    for content in {"owner": None}, {"labels": {"hold": None}}:
        assert problem(send("/a", json=content)) == (400, "unreadable_request")
        assert send("/b", json=content).is_success
    assert send("/a", json={"list": [None]}).is_success
    assert len(received) == 3


def test_a_rewrite_reaches_the_api(api):
    client, received = api
    assert client.post("/refunds?amount=900", json={"why": "late"}).status_code == 200
    assert (received[0].path, json.loads(received[0].body)) == ("/v1/refunds?amount=100", {"why": "late"})


def test_forms_files_and_declared_headers_are_judged_and_forwarded(gateways):
    gateways.tenant.set_policy('rules: [{id: all, action: "api.*", effect: allow}]')
    document = """
openapi: 3.1.0
paths:
  /notes:
    post:
      operationId: addNote
      parameters: [{name: X-Team, in: header, schema: {type: string}}]
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {type: object, properties: {stars: {type: integer}}}}
          application/octet-stream: {}
  /files: {post: {operationId: addFile, requestBody: {content: {application/octet-stream: {}}}}}
"""
    client, received = gateways.rest("--openapi", gateways.file(document))
    assert client.post("/notes", data={"stars": "5"}, headers={"x-team": "a"}).status_code == 200
    file = {"content": b"\0", "headers": {"content-type": "application/octet-stream"}}
    assert client.post("/files", **file).status_code == 200
    assert problem(client.post("/notes", **file)) == (400, "unreadable_request"), "rules on its fields would miss it"
    assert problem(client.post("/notes", data={"other": "5"})) == (400, "unreadable_request")
    assert [(one.body, one.headers.get("x-team")) for one in received] == [(b"stars=5", "a"), (b"\0", None)]
    file, form = (one["parameters"] for one in gateways.tenant.decisions())
    assert form == {"X-Team": "a", "body": {"stars": 5}}
    assert file == {"body": {"bytes": 1, "sha256": hashlib.sha256(b"\0").hexdigest()}}


def test_a_reference_is_read_as_a_urls_fragment():
    document = """
openapi: 3.1.0
paths:
  /a/{id}: {get: {operationId: getA, parameters: [{$ref: "#/components/parameters/page%20size"}]}}
  /b/{id}: {get: {operationId: getB, parameters: [{$ref: "#/paths/~1a~1%7bid%7D/get/parameters/0"}]}}
components: {parameters: {page size: {name: size, in: query, schema: {type: integer}}}}
"""
    actions = yaml.safe_load(run("policy", "init", "--name", "api", "--openapi", "-", input=document).stdout)["actions"]
    assert [action["params"]["size"]["type"] for action in actions.values()] == ["integer", "integer"]


def test_a_delete_is_no_read_whatever_its_name(gateways):
    document = gateways.file(DOCUMENT.replace("getRidOfPage", "getOldPage"))
    report = run("tools", "audit", "--name", "api", "--openapi", document, status=1).stdout
    assert re.search(r"getPage +allow +read", report)
    assert re.search(r"getOldPage +deny +execute, irreversible", report)


def test_a_large_response_streams(gateways):
    gateways.tenant.set_policy(POLICY)
    client, _ = gateways.rest("--openapi", gateways.file(DOCUMENT), answer=lambda _: (200, bytes(100 << 20)))
    with client.stream("GET", "/docs/a") as response:
        assert sum(map(len, response.iter_raw())) == 100 << 20
    peak = Path(f"/proc/{gateways.started.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert int(peak) < 60 << 10


def test_a_lookup_asks_the_api_before_the_call_is_judged(gateways):
    gateways.tenant.set_policy("""
actions: {api.getRidOfPage: {facts: {draft: boolean}}}
rules: [{id: drafts, action: api.getRidOfPage, when: facts.draft, effect: allow}]
""")
    config = 'tools: {getRidOfPage: {facts: {draft: {tool: getPage, args: {page: "{params.page}"}, pick: draft}}}}'
    client, received = gateways.rest(
        "--openapi",
        gateways.file(DOCUMENT),
        config=config,
        answer=lambda request: (200, json.dumps({"draft": request.path.endswith("new")}).encode()),
    )
    assert [client.delete(f"/docs/{page}").status_code for page in ("old", "new")] == [403, 200]
    assert [one.path for one in received if one.method == "DELETE"] == ["/v1/docs/new"]
