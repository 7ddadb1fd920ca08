"""The FHIR gateway, and people who sign in to a gateway."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness import ROOT, eventually, ok
from harness.provider import Provider

from .wire import GREETING, message

POLICY = """
issuers: {idp: {url: "URL", audience: assent}}
rules:
  - {id: all, action: ["api.*", "crm.*"], effect: allow}
  - {id: closed, action: "api.Claim.*", effect: deny}
meters: [{id: calls, action: "api.*"}]
"""
NEXT = "?_getpages=5f+1%3D&_getpagesoffset=20&flag"
FHIR_JSON = {"content-type": "application/fhir+json; charset=utf-8"}


@pytest.fixture
def idp(gateways, stack):
    provider = stack.enter_context(Provider())
    gateways.tenant.set_policy(POLICY.replace("URL", provider.url))
    return provider


def bearer(idp, **claims):
    return {"authorization": f"Bearer {idp.token(aud='assent', **claims)}"}


@pytest.fixture
def ask(gateways, idp):
    """Gives None if the request reached the server, and otherwise the code in its OperationOutcome."""
    client, received = gateways.rest("--fhir", config="auth: idp")

    def send(scope, method, url, body=None, headers=None):
        received.clear()
        headers = bearer(idp, scope=scope, patient="example") | (headers or {})
        answer = client.request(method, f"/{url}", json=body, headers=headers).json()
        assert len(received) == (0 if answer else 1)
        assert all("authorization" not in one.headers and json.loads(one.body or "null") == body for one in received)
        return answer["issue"][0]["details"]["coding"][0]["code"] if answer else None

    return send


@pytest.fixture
def example(test_data):
    return lambda name: json.loads((test_data / f"fhir-r4/{name}.json").read_text())


def test_each_interaction_needs_its_letter(gateways, ask, example):
    places = {"[type]": "Observation", "[id]": "example", "[vid]": "1", "[params]": "code=a", "[name]": "stats"}
    for row in example("interactions")["interactions"]:
        name, method, url, letter = row["interaction"], row["method"], row["url"], row["smart_v2"]
        for place, value in (places | {"[compartment]": "Patient"}).items():
            url = url.replace(place, value)
        body = example("Observation-example") if letter in ("c", "u") else None
        body = {"resourceType": "Bundle", "type": name} if name in ("batch", "transaction") else body
        body = [{"op": "remove", "path": "/note"}] if method == "PATCH" else body
        request = method, url, body, {"if-none-exist": "code=a"} if name == "conditional-create" else {}
        assert ask(f"user/*.{letter or 'cruds'}", *request) is None, row
        assert any(f'.{name}"' in json.dumps(one) for one in gateways.tenant.decisions()), row
        if letter:
            assert ask(f"user/*.{row['smart_v1']}", *request) is None, row
        if letter or name == "operation":
            assert ask(f"user/*.{'cruds'.replace(letter or 'd', '')}", *request) == "insufficient_scope", row


def test_a_patients_scope_covers_only_what_is_shown_to_be_theirs(ask, example):
    scope = "patient/*.cruds"
    assert ask(scope, "PUT", "Patient/example", example("Patient-example")) is None
    assert ask(scope, "POST", "Observation", example("Observation-example")) is None
    assert ask(scope, "POST", "", example("Bundle-bundle-request-medsallergies")) is None
    assert ask(scope, "POST", "MedicationRequest", example("MedicationRequest-medrx0311")) == "insufficient_scope"
    assert ask("user/*.c", "POST", "MedicationRequest", example("MedicationRequest-medrx0311")) is None
    for url in "Patient/pat1", "Observation/example", "Observation?patient=example,pat1", "Patient/pat1/Observation":
        assert ask(scope, "GET", url) == "insufficient_scope", url


def test_nothing_rides_along_that_a_server_could_read_another_way(ask):
    scope, own = "patient/*.cruds", {"resourceType": "Observation", "subject": {"reference": "Patient/example"}}
    assert ask(scope, "POST", "Observation", own, {"if-none-exist": "patient=example&code=x"}) is None
    for request in [
        ("POST", "Observation", own, {"if-none-exist": "patient=example&code=x?patient=other"}),
        ("POST", "Observation", own | {"Subject": {"reference": "Patient/other"}}),
        ("DELETE", "Observation?_sort=date"),
        ("DELETE", "Observation?code=,"),
        ("GET", "Observation?patient=example&access_token=t"),
        ("GET", "Observation?patient=example&_method=DELETE"),
    ]:
        assert ask(scope, *request) == "unreadable_request", request
    posing = {"fullUrl": "Patient/example", "resource": own, "request": {"method": "POST", "url": "Observation"}}
    for request in [
        ("POST", "", {"resourceType": "Bundle", "type": "transaction", "entry": [posing]}),
        ("PUT", "Patient/example", {"resourceType": "Patient", "id": "example", "link": []}),
        ("PATCH", "Patient/example", [{"op": "add", "path": "/a/reference", "value": "Patient?name=x"}]),
        ("GET", "Observation?patient=example&_list=42"),
    ]:
        assert ask(scope, *request) == "insufficient_scope", request


def test_a_scope_with_a_query_covers_only_searches_that_repeat_it(ask):
    scope = "user/Observation.rs?category=laboratory"
    assert ask(scope, "GET", "Observation?category=laboratory&code=a") is None
    for url in "Observation?category=survey", "Observation/1":
        assert ask(scope, "GET", url) == "insufficient_scope"


def test_a_search_is_judged_for_each_type_that_it_pulls_in(ask):
    for query in "_revinclude=Claim:patient", "_has:Claim:patient:use=claim", "_include=Patient:link:Claim":
        assert ask("user/Patient.s", "GET", f"Patient?{query}") == "insufficient_scope"
        assert ask("user/*.s", "GET", f"Patient?{query}") == "rule_denied"
    assert ask("user/Patient.s user/Flag.s", "GET", "Patient?_revinclude=Flag:patient") is None


def test_a_transaction_with_one_forbidden_entry_sends_and_charges_nothing(gateways, ask, example):
    bundle = example("Bundle-bundle-transaction")
    spoilt = bundle | {"entry": [*bundle["entry"], {"request": {"method": "DELETE", "url": "Claim/1"}}]}
    assert ask("user/*.cruds", "POST", "", spoilt) == "rule_denied"
    assert ask("user/*.crus", "POST", "", bundle) == "insufficient_scope"
    assert gateways.tenant.totals("calls") == {}
    assert ask("user/*.cruds", "POST", "", bundle) is None
    assert [float(total) for total in gateways.tenant.totals("calls").values()] == [11]


def test_every_outcome_of_a_large_transaction_is_recorded_over_few_connections(gateways, idp):
    client, _ = gateways.rest("--fhir")
    resource.prlimit(gateways.started.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    entries = [{"request": {"method": "DELETE", "url": f"Flag/{n}"}} for n in range(400)]
    ok(client.post("/", json={"resourceType": "Bundle", "type": "transaction", "entry": entries}, timeout=60))
    eventually(lambda: sum(bool(one.get("outcome")) for one in gateways.tenant.decisions()) == 401)


def searchset(url):
    """Its `next` is opaque, as most servers' are."""
    links = [{"relation": "self", "url": f"{url}/Observation?code=a"}, {"relation": "next", "url": url + NEXT}]
    return {"resourceType": "Bundle", "type": "searchset", "link": links}


def links(bundle):
    return {link["relation"]: link["url"] for link in bundle["link"]}


@pytest.mark.parametrize("base", ["http://HOST/v1", "https://ehr.example.com/v1", "/v1"])
def test_the_next_page_is_at_the_gateway_and_is_judged_as_its_search(gateways, idp, base):
    def answer(request):
        text = json.dumps(searchset(base.replace("HOST", request.headers["host"])))
        return 200, text[:-1].encode() + b', "value": 1.50}', FHIR_JSON

    client, received = gateways.rest("--fhir", config="auth: idp", answer=answer)
    client.headers.update(bearer(idp, sub="owner", scope="patient/Observation.s", patient="example"))
    for response in (
        client.get("/Observation?patient=example"),
        client.post("/Observation/_search", data={"patient": "example"}),
    ):
        assert "1.50" in response.text and received[-1].headers["accept-encoding"] == "identity"
        assert links(ok(response))["self"] == f"{client.base_url}Observation?code=a"
        for _ in range(2):
            link = links(ok(response))["next"]
            assert link.startswith(str(client.base_url))
            response = client.get(f"{link}&_format=json")
            assert received[-1][:2] == ("GET", f"/v1{NEXT}")
    judged = [(one["action"], one["parameters"]["query"]["patient"]) for one in gateways.tenant.decisions()]
    assert judged == [("api.Observation.search-type", ["example"])] * 6

    received.clear()
    anyone, owner = (bearer(idp, sub=sub, scope="user/*.cruds") for sub in ("other", "owner"))
    assert client.get(link, headers=anyone).status_code == 410
    for changed in link.replace("=example", "=x"), link.replace("Observation", "Flag"), link.replace("page=", "page=A"):
        assert client.get(changed, headers=owner).status_code == 410
    assert client.delete(link, headers=owner).status_code == 410
    assert client.get(link, headers=bearer(idp, sub="owner", scope="user/Flag.s")).status_code == 403
    ok(gateways.tenant.admin("PATCH", json={"paused": True}))
    assert (client.get(link).status_code, received) == (403, [])


def test_the_searches_of_a_batch_get_pages_and_a_stored_bundle_does_not(gateways, idp):
    def answer(request):
        batch = {"resourceType": "Bundle", "type": "batch-response", "entry": [{"resource": searchset("/v1")}] * 2}
        return 200, json.dumps(batch if request.method == "POST" else searchset("/v1")).encode(), FHIR_JSON

    client, received = gateways.rest("--fhir", answer=answer)
    entries = [{"request": {"method": "GET", "url": url}} for url in ("Bundle/1", "Flag?status=active")]
    stored, found = ok(client.post("/", json={"resourceType": "Bundle", "type": "batch", "entry": entries}))["entry"]
    assert stored["resource"] == ok(client.get("/Bundle/1")) == searchset("/v1")
    ok(client.get(links(found["resource"])["next"]))
    assert (received[-1].path, gateways.tenant.decisions()[0]["action"]) == (f"/v1{NEXT}", "api.Flag.search-type")

    for url, is_sealed in ("Flag/_history", True), ("Patient/1/$everything", True), ("Bundle/1/$echo", False):
        link = links(ok(client.get(url)))["next"]
        assert (link.startswith(str(client.base_url)[:-1]), "_getpages" not in link) == (True, is_sealed)


def test_a_page_that_is_too_large_to_rewrite_is_an_error(gateways, idp):
    page = json.dumps(searchset("/v1") | {"id": "x" * (1 << 20)}).encode()
    client, _ = gateways.rest("--fhir", config="message_mib: 1", answer=lambda _: (200, page, FHIR_JSON))
    assert ((response := client.get("/Flag")).status_code, "message_mib" in response.text) == (502, True)


def test_a_client_without_a_good_token_is_told_where_to_sign_in(gateways, idp):
    client, received = gateways.rest("--fhir", config="auth: idp")
    for headers in {}, bearer(idp, exp=1), bearer(idp, iss="https://other.example"):
        response = client.get("/metadata", headers=headers)
        assert (response.status_code, received) == (401, [])
        assert ok(client.get(response.headers["www-authenticate"].split('"')[1]))["authorization_servers"] == [idp.url]


def test_an_mcp_session_is_its_users_alone(any_back, idp, stack):
    url, client = any_back.listen(config="auth: idp").url, stack.enter_context(httpx.Client(trust_env=False))
    greeting, call = message("initialize", 1, **GREETING), message("tools/call", 2, name="echo", arguments={})
    assert client.post(url, json=greeting).status_code == 401
    opened = client.post(url, json=greeting, headers=bearer(idp, sub="owner"))
    session = {"mcp-session-id": opened.headers["mcp-session-id"]}
    assert client.post(url, json=call, headers=session | bearer(idp, sub="other")).status_code == 404
    assert client.post(url, json=call, headers=session | bearer(idp, sub="owner")).status_code == 200
    assert ['"owner"' in json.dumps(one) for one in any_back.tenant.decisions()] == [True]


def test_a_transaction_waits_for_the_person_that_an_entry_needs(gateways):
    tenant = gateways.tenant
    tenant.set_policy((ROOT / "docs/examples/clinical-assistant.yaml").read_text().replace("ehr", "api"))
    client, received = gateways.rest("--fhir")
    order = {"resourceType": "MedicationRequest", "status": "active"}
    entry = {"resource": order, "request": {"method": "POST", "url": "MedicationRequest"}}
    with ThreadPoolExecutor() as pool:
        held = pool.submit(client.post, "/", json={"resourceType": "Bundle", "type": "transaction", "entry": [entry]})
        (approval,) = eventually(lambda: tenant.pages("/approvals"))
        assert received == []
        ok(tenant.approve({"approval": approval}))
        assert (held.result().status_code, len(received)) == (200, 1)
    assert client.delete("/Observation?code=a").status_code == 403
    impacts = [one["impact"] for one in tenant.decisions() if "conditional-delete" in json.dumps(one)]
    assert [(impact["verb"], impact["blast_radius"]) for impact in impacts] == [("delete", "broad")]
