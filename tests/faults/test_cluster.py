"""Each fault strikes three replicas under load. See docs/faults.md."""

import signal

import pytest
from harness import Link, Postgres, Tenant, at_once, eventually, pooler

from .cluster import POLICY, Cluster
from .conftest import ROUNDS, SEED

pytestmark = pytest.mark.timeout(200 + 60 * ROUNDS)


def kill_replicas(cluster):
    """One or two replicas are killed"""
    victims = cluster.random.sample(cluster.replicas, cluster.random.choice([1, 2]))
    for victim in victims:
        victim.kill()
    for victim in victims:
        victim.launch().wait_until_ready()


def kill_postgres(cluster):
    """Postgres is killed and restarted"""
    cluster.postgres.kill()
    cluster.postgres.start()


def cut_connections(cluster):
    """Connections are cut before and after a commit"""
    for when in "cut_before", "cut_after":
        # The first commits by itself, unless it is a retry. The second ends a transaction.
        for mark in b'"kind":"decision"', b"COMMIT":
            link = cluster.random.choice(cluster.links)
            setattr(link, when, mark)
            eventually(lambda link=link, when=when: getattr(link, when) is None)


def freeze_a_replica(cluster):
    """A replica freezes, perhaps with a lock, and wakes later"""
    victim = cluster.random.choice(cluster.replicas).process
    victim.send_signal(signal.SIGSTOP)
    try:
        # A new key needs the head, which Postgres takes away from a replica that stalls.
        other = next(one for one in cluster.replicas if one.process is not victim)
        for tenant in cluster.tenants:
            eventually(
                lambda t=tenant: t.admin("POST", "/keys", via=other, json={"name": "k", "role": "auditor"}).is_success
            )
    finally:
        victim.send_signal(signal.SIGCONT)


def refuse_writes(cluster):
    """The database is read-only, and then full"""
    postgres = cluster.postgres
    postgres.set("default_transaction_read_only", "on")
    gives_no_verdict(cluster)
    assert [replica.request("GET", "/readyz").status_code for replica in cluster.replicas] == [503] * 3
    postgres.set("default_transaction_read_only", "off")
    cluster.serves_on_every_replica()

    postgres.sql(
        "postgres",
        """CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
           CREATE TRIGGER full_disk BEFORE INSERT ON records EXECUTE FUNCTION full_disk()""",
    )
    gives_no_verdict(cluster)
    postgres.sql("postgres", "DROP FUNCTION full_disk CASCADE")


def gives_no_verdict(cluster):
    """Once the calls that were under way have ended."""
    cluster.refuses()
    before = len(cluster.verdicts)
    cluster.refuses()
    assert len(cluster.verdicts) == before


def skew_a_clock(cluster):
    """A replica's clock is hours ahead or behind"""
    victim = cluster.random.choice(cluster.replicas)
    victim.stop()
    victim.clock = ["+5h", "-5h"][cluster.faults % 2]
    victim.launch().wait_until_ready()


@pytest.mark.parametrize(
    "fault", [kill_replicas, kill_postgres, cut_connections, freeze_a_replica, refuse_writes, skew_a_clock]
)
def test_the_promises_hold(cluster, survives, fault):
    survives(cluster, fault)


def test_a_rolling_restart_fails_no_call(cluster, survives):
    def restart(cluster):
        """Each replica is restarted in turn"""
        for replica in cluster.replicas:
            assert replica.stop() == 0
            replica.launch().wait_until_ready()

    survives(cluster, restart)
    assert (cluster.statuses.count(503), cluster.unserved) == (0, 0)


def fail_over(cluster, stack, is_synchronous):
    """The standby is cut off for a while first, so that a commit that did not wait for it is lost."""
    link = stack.enter_context(Link(cluster.postgres.port))
    standby = stack.enter_context(Postgres(primary=link.port))
    eventually(lambda: cluster.postgres.sql("postgres", "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))
    cluster.postgres.set("synchronous_standby_names", "*" if is_synchronous else "")
    cluster.serves_on_every_replica()
    link.cut()
    gives_no_verdict(cluster) if is_synchronous else cluster.serves_on_every_replica()
    cluster.postgres.kill()
    for link in cluster.links:
        link.target = standby.port
    cluster.refuses()
    standby.sql("postgres", "SELECT pg_promote()")
    cluster.postgres = standby


def test_a_failover_to_a_synchronous_standby_loses_nothing(cluster, survives, stack):
    def fault(cluster):
        """Postgres fails over to a synchronous standby"""
        fail_over(cluster, stack, is_synchronous=True)

    survives(cluster, fault)


def test_a_failover_to_a_standby_that_lags_loses_records_and_the_audit_shows_it(cluster, stack):
    cluster.run(lambda cluster: fail_over(cluster, stack, is_synchronous=False), rounds=1)
    broken, _ = cluster.audit()
    assert broken["verdicts without a record"] > 0


def test_the_promises_hold_behind_a_transaction_pooler(primary, survives):
    def reconnect(_):
        """PgBouncer, with two backends for all, loses them"""
        others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        assert primary.sql("postgres", f"{others} AND backend_type = 'client backend'")

    with pooler(primary, default_pool_size=2) as port, Cluster(primary, SEED, port) as cluster:
        survives(cluster, reconnect)


@pytest.mark.parametrize("settings", [{}, {"server_round_robin": 1, "ignore_startup_parameters": "options"}])
def test_transaction_pooler(postgres, serve, settings):
    with pooler(postgres, default_pool_size=2, **settings) as port:
        replicas = [serve(port), serve(port)]
        tenant = Tenant(replicas[0], POLICY.replace("max: 3", "max: 77"))
        decisions = at_once(200, lambda n: tenant.resolve("spend", resource="r", via=replicas[n % 2]))
        assert sum(one["verdict"] == "allow" for one in decisions) == tenant.totals("spent")[("r",)] == 77
        assert not [line for replica in replicas for line in replica.log() if line["level"] != "INFO"]
