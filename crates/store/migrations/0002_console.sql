-- A browser's cookie, or a link that can be exchanged for one once. Either is good only while its key is.
CREATE TABLE sign_ins (
    digest bytea PRIMARY KEY,
    tenant integer NOT NULL,
    key uuid NOT NULL,
    is_link boolean NOT NULL,
    expires bigint NOT NULL,
    FOREIGN KEY (tenant, key) REFERENCES keys
);
CREATE INDEX ON sign_ins (expires);

-- What the overview shows of one hour's decisions. Nothing is decided from it.
CREATE TABLE summaries (
    tenant integer NOT NULL,
    -- Hours since 1970.
    hour bigint NOT NULL,
    -- As JSON.
    body bytea NOT NULL,
    PRIMARY KEY (tenant, hour)
);

-- How many of a tenant's records its summaries cover.
CREATE TABLE summarised (
    tenant integer PRIMARY KEY,
    size bigint NOT NULL
);
