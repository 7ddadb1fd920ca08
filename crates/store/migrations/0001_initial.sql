-- Times are microseconds since 1970. A `sealed` value is encrypted under the master key.

-- One row, which only the right master key opens.
CREATE TABLE master_key_check (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    sealed bytea NOT NULL
);

CREATE TABLE tenants (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slug text NOT NULL UNIQUE,
    mode text NOT NULL DEFAULT 'enforce',
    paused boolean NOT NULL DEFAULT false,
    verdict_ttl integer NOT NULL DEFAULT 60,
    policy_version integer NOT NULL DEFAULT 0,
    -- The record of the last change to the policy, the mode or the pause.
    revision bigint NOT NULL DEFAULT 0,
    -- The records before `pruned` are in an archive, and the contents of those before `erased` are gone.
    pruned bigint NOT NULL DEFAULT 0,
    erased bigint NOT NULL DEFAULT 0,
    -- The key of the tenant's keyed hashes. It never changes.
    sealed bytea NOT NULL
);

-- Every write of a tenant moves its head in the same transaction, so the head orders them all.
CREATE TABLE heads (
    tenant integer PRIMARY KEY REFERENCES tenants,
    size bigint NOT NULL,
    frontier bytea NOT NULL,
    -- The configuration's version. It is random, so that it does not repeat after a restore.
    stamp bigint NOT NULL,
    time bigint NOT NULL,
    meter_keys bigint NOT NULL,
    mac bytea NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE records (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    -- A keyed hash of its place, tags and hashes. It tells which record was changed, even if hashes were recomputed.
    seal bigint NOT NULL,
    -- Four bytes of keyed hash for each value that the record can be found by.
    tags bytea NOT NULL,
    -- Its leaf hash, then the root of each subtree that it completes.
    hashes bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (tenant, seq)
);

-- A Bloom filter of the tags of each full block of records. A block without one is searched.
CREATE TABLE blocks (
    tenant integer NOT NULL,
    block bigint NOT NULL,
    bloom bytea NOT NULL,
    PRIMARY KEY (tenant, block)
);

-- What decisions depend on besides the configuration: meter totals, approvals by call, idempotency keys, outcomes.
CREATE TABLE cells (
    tenant integer NOT NULL,
    expires bigint,
    key bytea NOT NULL,
    value bytea NOT NULL,
    -- For a meter's total: the values that it is kept for, as JSON.
    label bytea,
    PRIMARY KEY (tenant, key)
) WITH (fillfactor = 80);
CREATE INDEX ON cells (tenant, expires) WHERE expires IS NOT NULL;

CREATE TABLE policies (
    tenant integer NOT NULL REFERENCES tenants,
    version integer NOT NULL,
    source bytea NOT NULL,
    sha256 bytea NOT NULL,
    change bytea NOT NULL,
    author text NOT NULL,
    created bigint NOT NULL,
    PRIMARY KEY (tenant, version)
);

-- The policy that runs beside the live one. The row outlasts it, so that no version is used twice.
CREATE TABLE shadows (
    tenant integer PRIMARY KEY REFERENCES tenants,
    version integer NOT NULL,
    -- The live version when it was set.
    base integer NOT NULL,
    source bytea,
    sha256 bytea
);

CREATE FUNCTION shadow_version(integer) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT version FROM shadows WHERE tenant = $1 AND source IS NOT NULL
$$;

-- What each meter id has meant, also after a version drops it.
CREATE TABLE meters (
    tenant integer NOT NULL REFERENCES tenants,
    id bytea NOT NULL,
    series bytea NOT NULL,
    window_seconds bigint,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE agents (
    tenant integer NOT NULL REFERENCES tenants,
    id text NOT NULL,
    key_digest bytea NOT NULL UNIQUE,
    -- As JSON.
    registration bytea NOT NULL,
    -- The record of the last change to it.
    revision bigint NOT NULL,
    -- Of the identity provider's tokens that stand for its key.
    subject text,
    issuer text,
    PRIMARY KEY (tenant, id),
    UNIQUE (subject, tenant, issuer)
);

CREATE TABLE keys (
    tenant integer NOT NULL REFERENCES tenants,
    id uuid NOT NULL,
    digest bytea NOT NULL UNIQUE,
    name text NOT NULL,
    role text NOT NULL,
    subject text,
    from_operator boolean NOT NULL,
    created bigint NOT NULL,
    expires bigint,
    revoked boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE signing_keys (
    tenant integer NOT NULL REFERENCES tenants,
    kid text NOT NULL,
    state text NOT NULL,
    public bytea NOT NULL,
    -- A keyed hash of `public`, so that whoever can write here cannot publish a key of their own.
    seal bytea NOT NULL,
    -- Erased once the key stops signing.
    sealed bytea,
    created bigint NOT NULL,
    -- When the tokens that it signed under earlier settings will have expired.
    needed_until bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, kid)
);
CREATE UNIQUE INDEX ON signing_keys (tenant, state) WHERE state IN ('next', 'current');

CREATE TABLE redemptions (
    tenant integer NOT NULL,
    decision uuid NOT NULL,
    expires bigint NOT NULL,
    PRIMARY KEY (tenant, decision)
);
CREATE INDEX ON redemptions (expires);

CREATE TABLE approvals (
    tenant integer NOT NULL,
    -- Of the decision that opened it.
    seq bigint NOT NULL,
    status text NOT NULL DEFAULT 'pending',
    expires bigint NOT NULL,
    -- The cell that deciding reads it from.
    cell bytea NOT NULL,
    -- As JSON: the approval as it was opened, and who settled it.
    body bytea NOT NULL,
    settlement bytea,
    PRIMARY KEY (tenant, seq)
);
CREATE INDEX ON approvals (tenant, status, seq);
CREATE INDEX ON approvals (expires) WHERE status IN ('pending', 'approved');

CREATE TABLE webhooks (
    id uuid PRIMARY KEY,
    tenant integer NOT NULL REFERENCES tenants,
    origin text NOT NULL,
    events text[] NOT NULL,
    format text NOT NULL,
    -- Its URL and its secret.
    sealed bytea NOT NULL,
    created bigint NOT NULL
);
CREATE INDEX ON webhooks (tenant);

-- The outbox. A row is written in the transaction of the event that it announces.
CREATE TABLE deliveries (
    webhook uuid NOT NULL,
    -- Of the event's own record.
    seq bigint NOT NULL,
    event text NOT NULL,
    -- Of the decision that it is about.
    decision bigint NOT NULL,
    status text NOT NULL DEFAULT 'pending',
    attempts integer NOT NULL DEFAULT 0,
    result text,
    created bigint NOT NULL,
    next_attempt bigint,
    PRIMARY KEY (webhook, seq)
);
CREATE INDEX ON deliveries (webhook, next_attempt) WHERE next_attempt IS NOT NULL;
CREATE INDEX ON deliveries (created) WHERE next_attempt IS NULL;

-- Makes this transaction wait for the disk, and for a synchronous standby, whatever the server's default is.
CREATE FUNCTION commit_durably() RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
        THEN set_config('synchronous_commit', 'on', true) END
$$;

-- A commit is one statement that nests the next three functions, as far as it needs them. Each returns the tenants
-- whose heads were swapped, and writes their rows alone. The settings are the functions' own, so nothing depends on the
-- connection's state. Unnesting in a select list is the cheapest way for Postgres to read arrays side by side.

-- Swaps each head that is as expected and not locked by another transaction.
CREATE FUNCTION commit_records(
    h_tenant integer[], h_expected bytea[], h_size bigint[], h_frontier bytea[], h_stamp bigint[], h_time bigint[],
    h_meter_keys bigint[], h_mac bytea[],
    r_tenant integer[], r_seq bigint[], r_seal bigint[], r_tags bytea[], r_hashes bytea[], r_body bytea[]
) RETURNS integer[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET lock_timeout = '5s'
AS $$
DECLARE
    moved integer[];
    durable text := commit_durably();
BEGIN
    WITH swapped AS (
        UPDATE heads SET size = new.size, frontier = new.frontier, stamp = new.stamp, time = new.time,
            meter_keys = new.meter_keys, mac = new.mac
        FROM (
            SELECT unnest(h_tenant), unnest(h_expected), unnest(h_size), unnest(h_frontier), unnest(h_stamp),
                unnest(h_time), unnest(h_meter_keys), unnest(h_mac)
        ) AS new (tenant, expected, size, frontier, stamp, time, meter_keys, mac)
        WHERE heads.tenant = (SELECT tenant FROM heads WHERE tenant = new.tenant AND mac = new.expected FOR UPDATE SKIP LOCKED)
        RETURNING heads.tenant
    )
    SELECT ARRAY(TABLE swapped) INTO moved;

    INSERT INTO records (tenant, seq, seal, tags, hashes, body)
    SELECT * FROM (
        SELECT unnest(r_tenant), unnest(r_seq), unnest(r_seal), unnest(r_tags), unnest(r_hashes), unnest(r_body)
    ) AS r (tenant) WHERE tenant = ANY (moved);
    RETURN moved;
END
$$;

CREATE FUNCTION with_cells(
    moved integer[], c_tenant integer[], c_key bytea[], c_value bytea[], c_label bytea[], c_expires bigint[]
) RETURNS integer[] LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET lock_timeout = '5s'
AS $$
BEGIN
    INSERT INTO cells (tenant, key, value, label, expires)
    SELECT * FROM (SELECT unnest(c_tenant), unnest(c_key), unnest(c_value), unnest(c_label), unnest(c_expires)) AS c (tenant)
    WHERE tenant = ANY (moved)
    ON CONFLICT (tenant, key) DO UPDATE
    SET value = excluded.value, label = coalesce(cells.label, excluded.label), expires = excluded.expires;
    RETURN moved;
END
$$;

-- Approvals that were opened or used, and the outbox.
CREATE FUNCTION with_events(
    moved integer[],
    a_tenant integer[], a_seq bigint[], a_expires bigint[], a_cell bytea[], a_body bytea[],
    u_tenant integer[], u_seq bigint[],
    d_tenant integer[], d_webhook uuid[], d_seq bigint[], d_event text[], d_decision bigint[], d_time bigint[]
) RETURNS integer[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET lock_timeout = '5s'
AS $$
BEGIN
    INSERT INTO approvals (tenant, seq, expires, cell, body)
    SELECT * FROM unnest(a_tenant, a_seq, a_expires, a_cell, a_body) AS a (tenant) WHERE tenant = ANY (moved);

    UPDATE approvals SET status = 'used' FROM unnest(u_tenant, u_seq) AS u (tenant, seq)
    WHERE approvals.tenant = u.tenant AND approvals.seq = u.seq AND u.tenant = ANY (moved);

    INSERT INTO deliveries (webhook, seq, event, decision, created, next_attempt)
    SELECT webhook, seq, event, decision, time, 0
    FROM unnest(d_tenant, d_webhook, d_seq, d_event, d_decision, d_time) AS d (tenant, webhook, seq, event, decision, time)
    WHERE tenant = ANY (moved);
    RETURN moved;
END
$$;

CREATE FUNCTION read_cells(tenants integer[], keys bytea[]) RETURNS TABLE (place bigint, value bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    RETURN QUERY SELECT wanted.place, found.value FROM unnest(tenants, keys) WITH ORDINALITY AS wanted (tenant, key, place),
    LATERAL (SELECT cells.value FROM cells WHERE tenant = wanted.tenant AND key = wanted.key LIMIT 1) AS found;
END
$$;
