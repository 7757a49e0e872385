# The parts of poolweb as separate processes. docs/operations.md says how to start them.
x-server: &server
  build: .
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://poolweb:${POSTGRES_PASSWORD:?set it in .env}@postgres/poolweb
    REDIS_URL: redis://redis
    POOLWEB_JOIN_TOKEN: ${POOLWEB_JOIN_TOKEN:?set it in .env}
    POOLWEB_PUBLIC_URL: ${POOLWEB_PUBLIC_URL:-http://localhost:8000}
    POOLWEB_ALLOWED_HOSTS: web
    POOLWEB_MAIL_URL: ${POOLWEB_MAIL_URL:-}
    POOLWEB_MAIL_FROM: ${POOLWEB_MAIL_FROM:-}
  volumes:
    - data:/var/lib/poolweb
  networks: [backend]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: poolweb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [backend]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=poolweb]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only "there is work to do", so there is nothing to save.
    command: [redis-server, --save, ""]
    networks: [backend]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  migrate:
    <<: *server
    command: [poolweb, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *server
    command: [poolweb, web, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    networks: [backend, agents]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz').raise_for_status()"]
      interval: 5s

  worker:
    <<: *server
    command: [poolweb, worker]

  beat:
    <<: *server
    command: [poolweb, beat]

  # Jobs run here, so it is on no network with the database or Redis.
  agent:
    build: .
    restart: unless-stopped
    command: [poolweb, agent, --name, compose, --stop-jobs-on-exit]
    # As root it gives each user's jobs a uid of their own.
    user: root
    init: true
    environment:
      POOLWEB_URL: http://web:8000
      POOLWEB_JOIN_TOKEN: ${POOLWEB_JOIN_TOKEN:?set it in .env}
      POOLWEB_AGENT_DIR: /var/lib/poolweb-agent
    volumes:
      - agent:/var/lib/poolweb-agent
    networks: [agents]
    depends_on:
      web: { condition: service_healthy }

networks:
  backend:
  agents:

volumes:
  postgres:
  data:
  agent:
