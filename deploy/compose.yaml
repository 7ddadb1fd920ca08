# Put POSTGRES_PASSWORD, ASSENT_MASTER_KEY and ASSENT_OPERATOR_KEY in a .env file beside this one.
name: assent

services:
  assent:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    ports: ["127.0.0.1:8470:8470"]
    environment:
      DATABASE_URL: postgres://assent@postgres/assent
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      ASSENT_MASTER_KEY: ${ASSENT_MASTER_KEY:?}
      ASSENT_OPERATOR_KEY: ${ASSENT_OPERATOR_KEY:?}
      ASSENT_PUBLIC_URL: ${ASSENT_PUBLIC_URL:-http://localhost:8470}
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: assent
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=assent]
      interval: 2s
      retries: 30

volumes:
  data:
