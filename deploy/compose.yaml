# Copy example.env to .env in this folder, fill it in, then: docker compose up -d --build

services:
  app:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [chatsite, serve, --host, 0.0.0.0, --port, "8000", --workers, "${WORKERS:-2}"]
    env_file: .env
    environment:
      CHATSITE_PUBLIC_URL: https://${DOMAIN:?set DOMAIN in .env}
      # Caddy's requests reach the app from the gateway of the network below.
      CHATSITE_TRUSTED_PROXIES: 172.29.86.0/24
      DATABASE_URL: postgres://chatsite@postgres/chatsite
      # Apart from the URL, so that any character will do.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      REDIS_URL: redis://redis:6379/0
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["app:/data"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
    # Docker's default log grows until the disk is full.
    logging: &rotated
      driver: local

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: chatsite
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, chatsite]
      interval: 3s
      retries: 20
    restart: unless-stopped
    logging: *rotated

  redis:
    image: redis:7
    # It only carries messages, so there is nothing to save.
    command: [redis-server, --save, ""]
    restart: unless-stopped
    logging: *rotated

  caddy:
    image: caddy:2
    # Behind a published port, every IPv6 visitor would seem to come from one address, and share its budget.
    network_mode: host
    environment:
      DOMAIN: ${DOMAIN}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "caddy:/data"]
    restart: unless-stopped
    logging: *rotated

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.86.0/24

volumes:
  app:
  postgres:
  caddy:
