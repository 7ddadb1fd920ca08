import base64
import csv
import datetime
import hashlib
import io
import json
import signal
import subprocess

import export_verifier
import psycopg
import pytest
from conftest import REFUNDS
from harness import ASSENT, Tenant, at_once, eventually, ok, problem, run
from harness.process import environment


def now():
    return datetime.datetime.now(datetime.UTC).isoformat()


def work(tenant, count=6):
    """Records 0 to 2 are the tenant's, the agent's and the policy's. Then come `count` decisions and an outcome."""
    decisions = [tenant.resolve("refund.execute", {"amount": 40 + n}, resource=f"é\u2028{n}") for n in range(count)]
    ok(tenant.agent("POST", f"/decisions/{decisions[0]['decision_id']}/outcome", json={"ok": True}))
    return decisions


def key_of(tenant):
    return tenant.cli("log", "key").stdout.strip()


def verify_offline(text, key, status=0):
    return json.loads(run("log", "verify", "--json", "--file", "-", "--key", key, input=text, status=status).stdout)


def test_an_export_verifies_offline_and_by_a_verifier_written_from_the_docs(tenant):
    work(tenant)
    key = key_of(tenant)
    ok(tenant.admin("POST", "/signing-keys/rotate"))
    export = tenant.cli("log", "export", env={"ASSENT_ADMIN_KEY": tenant.add_key("auditor")}).stdout
    assert export_verifier.verify(export.encode(), key) == len(export.splitlines()) - 1 == 12
    for saved in export, "\ufeff" + export.replace("\n", "\r\n") + "\r\n":
        assert verify_offline(saved, key) == {"valid": True, "first": 0, "end": 12, "size": 12}

    altered = export.replace('"amount":42', '"amount":24')
    assert verify_offline(altered, key, status=1)["record"] == 5
    with pytest.raises(AssertionError):
        export_verifier.verify(altered.encode(), key)
    assert "not signed" in verify_offline(export, key_of(Tenant(tenant.replica)), status=1)["detail"]


def test_exports_resume_and_join(tenant, tmp_path):
    parts = []
    for count in 3, 2, 1:
        work(tenant, count)
        parts.append(tenant.cli("log", "export", "--resume", tmp_path / "place").stdout)
    key = key_of(tenant)
    assert verify_offline(parts[1], key) == {"valid": True, "first": 7, "end": 10, "size": 10}
    assert verify_offline("".join(parts), key)["end"] == export_verifier.verify("".join(parts).encode(), key) == 12
    assert verify_offline(parts[0] + parts[2], key, status=1)["record"] == 7


@pytest.mark.parametrize(
    ("command", "expected"),
    [("export --follow", '"action":"other"'), ("tail --observed deny", "would deny (unknown_action)")],
)
def test_new_records_are_followed(tenant, tmp_path, command, expected):
    ok(tenant.admin("PATCH", json={"mode": "observe"}))
    tenant.resolve("first")
    with (tmp_path / "out").open("w+") as out:
        following = subprocess.Popen([ASSENT, "log", *command.split()], env=environment(**tenant.env), stdout=out)
        try:
            eventually(lambda: "first" in (tmp_path / "out").read_text())
            for action in "free.a", "other":
                tenant.resolve(action)
            shown = eventually(lambda: "other" in (text := (tmp_path / "out").read_text()) and text)
        finally:
            following.kill()
            following.wait()
    assert expected in next(line for line in shown.splitlines() if "other" in line)
    assert ("free.a" in shown) == command.startswith("export")


@pytest.mark.parametrize("command", ["export --follow", "tail"])
def test_following_outlasts_records_that_cannot_be_read_for_a_while(serve, postgres, tmp_path, command):
    tenant, shown = Tenant(serve(DATABASE_TIMEOUT="1s"), REFUNDS), tmp_path / "out"
    tenant.resolve("free.first")
    with shown.open("w") as out:
        env = environment(**tenant.env)
        following = subprocess.Popen([ASSENT, "log", *command.split()], env=env, stdout=out, stderr=out)
    try:
        eventually(lambda: "free.first" in shown.read_text())
        following.send_signal(signal.SIGSTOP)
        tenant.resolve("free.second")
        with psycopg.connect(postgres.url(serve.database)) as holder:
            holder.execute("LOCK TABLE records")
            following.send_signal(signal.SIGCONT)
            eventually(lambda: "trying again" in shown.read_text())
        eventually(lambda: shown.read_text().count("free.second") == 1)
    finally:
        following.kill()
        following.wait()


def test_no_text_of_an_agents_becomes_a_formula(tenant):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t=1", "\r=1", 'a";=1', "a; =1", "＝1"]
    for text in texts:
        tenant.resolve(text, {text: text}, resource=text, session=text)
    export = tenant.cli("log", "export", "--format", "csv").stdout.removeprefix("\ufeff")
    assert [row["resource"] for row in csv.DictReader(io.StringIO(export))][3:7] == [f"'{text}" for text in texts[:4]]
    for delimiter in ",;\t":
        cells = [cell.strip('" ') for row in csv.reader(io.StringIO(export), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@＝"))] == []


def test_a_receipt_proves_one_decision_offline(tenant):
    decisions = work(tenant)
    receipt, key = tenant.cli("log", "prove", decisions[2]["decision_id"]).stdout, key_of(tenant)
    assert [one["decision_id"] in receipt for one in decisions] == [False, False, True, False, False, False]
    assert verify_offline(receipt, key) == {"valid": True, "first": 5, "end": 6, "size": 10}
    assert verify_offline(receipt.replace(":42", ":24"), key, status=1)["record"] == 5
    assert ok(tenant.admin("GET", "/log/inclusion?seq=5&size=10"))["hashes"] == json.loads(receipt)["proof"]
    for query in (
        "inclusion?seq=10&size=10",
        "consistency?from=0&to=5",
        "consistency?from=5&to=11",
        "checkpoint?size=11",
    ):
        assert problem(tenant.admin("GET", f"/log/{query}")) == (422, "invalid_value")


@pytest.fixture
def own(serve, postgres):
    """A tenant that is alone in its database, which `own.sql` changes with full rights."""
    tenant = Tenant(serve(), REFUNDS)
    tenant.sql = lambda *statement: postgres.sql(serve.database, *statement)
    return tenant


def recompute_hashes(tenant):
    frontier = []
    for seq, body in tenant.sql("SELECT seq, body FROM records ORDER BY seq"):
        hashes = [hashlib.sha256(b"\0" + body).digest()]
        for _ in range((~seq & seq + 1).bit_length() - 1):
            hashes.append(hashlib.sha256(b"\1" + frontier.pop() + hashes[-1]).digest())
        frontier.append(hashes[-1])
        tenant.sql("UPDATE records SET hashes = %s WHERE seq = %s", b"".join(hashes), seq)
    return b"".join(frontier)


EDIT = "UPDATE records SET body = convert_to(replace(convert_from(body, 'UTF8'), ':42', ':24'), 'UTF8') WHERE seq = 5"
COPY = "INSERT INTO records SELECT tenant, %d, seal, tags, hashes, body FROM records WHERE seq = 4"
TAMPERING = {
    "edit": (EDIT, 5),
    "delete": ("DELETE FROM records WHERE seq = 5", 5),
    "delete the last": ("DELETE FROM records WHERE seq = 9", 9),
    "reorder": (
        "UPDATE records SET seq = -seq WHERE seq IN (4, 6); UPDATE records SET seq = 10 + seq WHERE seq < 0",
        4,
    ),
    "append": (COPY % 10, 10),
    "overwrite": (f"DELETE FROM records WHERE seq = 6; {COPY % 6}", 6),
    "hide from searches": ("UPDATE records SET tags = '' WHERE seq = 5", 5),
    "part from its outcome": ("DELETE FROM cells", 9),
    "swap the policy": ("UPDATE policies SET source = 'rules: []'", 2),
    "pretend to prune": ("UPDATE tenants SET pruned = 6", 0),
}


@pytest.mark.parametrize(
    ("name", "recomputed"),
    [(name, False) for name in TAMPERING] + [(name, True) for name in ("edit", "reorder", "overwrite")],
)
def test_tampering_in_postgres_is_found_and_named(own, name, recomputed):
    work(own)
    own.cli("log", "verify")
    statement, record = TAMPERING[name]
    own.sql(statement)
    if recomputed:
        recompute_hashes(own)
    failed = own.cli("log", "verify", "--json", status=1)
    assert json.loads(failed.stdout)["record"] == record
    assert f"record {record} " in failed.stderr


def test_a_head_that_was_recomputed_is_never_signed(own):
    decisions = work(own)
    own.sql(EDIT)
    frontier = recompute_hashes(own)
    for path in "/log/checkpoint?size=6", f"/decisions/{decisions[2]['decision_id']}/receipt":
        assert problem(own.admin("GET", path)) == (409, "log_tampered")
    own.sql("UPDATE heads SET frontier = %s", frontier)
    assert problem(own.admin("GET", "/log/checkpoint")) == (409, "log_tampered")
    assert "head was altered" in own.cli("log", "verify", status=1).stderr


def test_an_altered_search_filter_is_found(own):
    at_once(8, lambda _: [own.resolve("free.a") for _ in range(65)])
    eventually(lambda: own.sql("SELECT 1 FROM blocks"))
    own.cli("log", "verify")
    own.sql("UPDATE blocks SET bloom = decode(repeat('00', length(bloom)), 'hex')")
    assert "search filter" in own.cli("log", "verify", status=1).stderr


def test_a_restored_backup_is_found_even_after_the_log_has_grown_again(own, serve, postgres, tmp_path):
    with psycopg.connect(postgres.url(serve.database)) as connection:
        connection.execute("CREATE SCHEMA backup; CREATE TABLE backup.heads AS TABLE heads")
    work(own)
    own.cli("log", "verify")
    (tmp_path / "kept").write_text(own.cli("log", "checkpoint").stdout)
    own.sql(
        "DELETE FROM heads; INSERT INTO heads TABLE backup.heads; DELETE FROM records WHERE seq > 2; DELETE FROM cells"
    )

    assert "rolled back" in own.cli("log", "verify", status=1).stderr
    work(own, 9)
    assert "rolled back" in own.cli("log", "verify", status=1).stderr
    elsewhere = {"XDG_DATA_HOME": str(tmp_path / "elsewhere")}
    assert "rolled back" in own.cli("log", "verify", "--checkpoint", tmp_path / "kept", env=elsewhere, status=1).stderr
    own.cli("log", "verify", "--accept-restore")
    own.cli("log", "verify")


def test_archived_records_are_pruned_and_everything_still_verifies(own, tmp_path):
    own.cli("log", "verify")
    archives, key = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"], key_of(own)
    for archive in archives:
        old, moment = work(own), now()
        new = own.resolve("free.a")
        own.cli("log", "archive", archive, "--before", moment)
        assert [one["decision_id"] for one in own.decisions()] == [new["decision_id"]]
        assert own.admin("GET", f"/decisions/{old[0]['decision_id']}").status_code == 404
        assert own.sql("SELECT 1 FROM records WHERE position('amount' IN body) > 0") == []
        verify_offline(own.cli("log", "prove", new["decision_id"]).stdout, key)
        own.cli("log", "verify")

    rest = own.cli("log", "export").stdout
    whole = "".join(archive.read_text() for archive in archives) + rest
    assert (verify_offline(whole, key)["first"], export_verifier.verify(whole.encode(), key)) == (0, 21)
    assert hashlib.sha256(archives[1].read_bytes()).hexdigest() in rest
    assert "never overwritten" in own.cli("log", "archive", archives[0], "--before", "0s", status=1).stderr


def test_nothing_is_pruned_unless_its_archive_verifies(own, tmp_path):
    work(own)
    wrong = {"first": 0, "end": 5, "root": base64.b64encode(bytes(32)).decode(), "sha256": "0" * 64}
    assert problem(own.admin("POST", "/log/prune", json=wrong)) == (409, "archive_differs")
    own.sql(EDIT)
    assert "nothing was pruned" in own.cli("log", "archive", tmp_path / "a", "--before", "0s", status=1).stderr
    assert (len(own.decisions()), list(tmp_path.glob("a*"))) == (6, [])
