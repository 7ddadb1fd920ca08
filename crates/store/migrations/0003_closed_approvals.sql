-- A call that goes through closes its approvals. One that nobody had answered yet expires, and was not used.
CREATE OR REPLACE FUNCTION with_events(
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

    UPDATE approvals SET status = CASE status WHEN 'pending' THEN 'expired' ELSE 'used' END
    FROM unnest(u_tenant, u_seq) AS u (tenant, seq)
    WHERE approvals.tenant = u.tenant AND approvals.seq = u.seq AND u.tenant = ANY (moved);

    INSERT INTO deliveries (webhook, seq, event, decision, created, next_attempt)
    SELECT webhook, seq, event, decision, time, 0
    FROM unnest(d_tenant, d_webhook, d_seq, d_event, d_decision, d_time) AS d (tenant, webhook, seq, event, decision, time)
    WHERE tenant = ANY (moved);
    RETURN moved;
END
$$;
