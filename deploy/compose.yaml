# One machine. The secrets come from a .env file beside this one, which git ignores:
#
#   cd deploy
#   (umask 077; echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env)
#   docker compose build
#   echo "SECRET_KEYS=$(docker compose run --rm -T --no-deps engine admin new-key)" >> .env
#   echo "CONSOLE_KEY=$(docker compose run --rm -T --no-deps engine admin new-key)" >> .env
#   docker compose run --rm engine admin init acme    # prints three tokens, this once
#   echo "WORKER_TOKEN=the worker's token" >> .env
#   docker compose up --detach
#
# The console is then at http://localhost:7478. To open it to others, put nginx.conf in front and add
# its CONSOLE_URL to .env. Mail and OpenID Connect are set there too, by the names below.
name: ripresa

x-service: &service
  image: ripresa
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  RIPRESA_DATABASE_URL: postgresql://ripresa@postgres/ripresa
  PGPASSWORD: ${POSTGRES_PASSWORD:?see the top of compose.yaml}
  # Tokens cross only this project's own network, and the host's loopback.
  RIPRESA_PLAINTEXT: "true"

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ripresa
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of compose.yaml}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ripresa]
      interval: 2s
      retries: 30

  engine:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [engine]
    environment:
      <<: *environment
      RIPRESA_ADDRESS: 0.0.0.0:7477
      RIPRESA_SECRET_KEYS: ${SECRET_KEYS:-}
      RIPRESA_CONSOLE_URL: &console_url ${CONSOLE_URL:-http://localhost:7478}
      RIPRESA_SMTP_URL: ${SMTP_URL:-}
      RIPRESA_MAIL_FROM: ${MAIL_FROM:-}
      RIPRESA_MAIL_DOMAINS: ${MAIL_DOMAINS:-}
      RIPRESA_OIDC_ISSUER: ${OIDC_ISSUER:-}
      RIPRESA_OIDC_CLIENT_ID: ${OIDC_CLIENT_ID:-}
      RIPRESA_OIDC_CLIENT_SECRET: ${OIDC_CLIENT_SECRET:-}
      RIPRESA_OIDC_NAME: ${OIDC_NAME:-}
    ports: ["127.0.0.1:7477:7477"]
    # Over the 25 seconds for which it drains.
    stop_grace_period: 35s
    healthcheck:
      test: [CMD, python, /opt/ripresa/probe.py, ready]
      interval: 10s
      timeout: 8s
      start_period: 30s
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *service
    command: [worker]
    environment:
      <<: *environment
      RIPRESA_ADDRESS: engine:7477
      # It may be unset until `admin init` has printed it. The worker does not start without it.
      RIPRESA_TOKEN: ${WORKER_TOKEN:-}
    depends_on: [engine]

  console:
    <<: *service
    command: [console]
    # It faces the outside, so it is not given the database.
    environment:
      RIPRESA_ADDRESS: engine:7477
      RIPRESA_PLAINTEXT: "true"
      RIPRESA_CONSOLE_ADDRESS: 0.0.0.0:7478
      RIPRESA_CONSOLE_URL: *console_url
      RIPRESA_CONSOLE_KEY: ${CONSOLE_KEY:-}
    ports: ["127.0.0.1:7478:7478"]
    depends_on: [engine]

volumes:
  postgres:
