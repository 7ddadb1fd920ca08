# One replica and its Postgres. docs/deploying.md makes the .env file that this one needs.
name: assent

services:
  assent:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    # Unlike the default driver, this one rotates.
    logging: {driver: local}
    ports: ["127.0.0.1:8470:8470"]
    environment:
      DATABASE_URL: postgres://assent@postgres/assent
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      ASSENT_MASTER_KEY: ${ASSENT_MASTER_KEY:?}
      ASSENT_SPARE_MASTER_KEY: ${ASSENT_SPARE_MASTER_KEY:-}
      ASSENT_OPERATOR_KEY: ${ASSENT_OPERATOR_KEY:?}
      ASSENT_METRICS_KEY: ${ASSENT_METRICS_KEY:-}
      ASSENT_PUBLIC_URL: ${ASSENT_PUBLIC_URL:-http://localhost:8470}
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    stop_grace_period: 1m
    logging: {driver: local}
    environment:
      POSTGRES_USER: assent
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, as the server that sets the database up answers on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=assent]
      interval: 2s
      retries: 30

volumes:
  data:
