# The parts of poolweb as separate processes. docs/operations/server.md says how to start them.
x-environment: &environment
  DATABASE_URL: postgresql://poolweb:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/poolweb
  REDIS_URL: redis://redis:6379
  POOLWEB_ALLOWED_HOSTS: web
  POOLWEB_PUBLIC_URL: ${POOLWEB_PUBLIC_URL:-http://localhost:8000}

x-server: &server
  build: .
  restart: unless-stopped
  init: true
  environment: *environment
  # Any further settings: mail, proxies, sign-in.
  env_file:
    - { path: server.env, required: false }
  volumes:
    - data:/var/lib/poolweb
  networks: [backend]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-checked: &checked
  interval: 10s
  timeout: 5s
  start_period: 60s

# Touched for each task that beat has sent, or that the worker has finished.
x-pulse: &pulse
  <<: *checked
  test: [CMD-SHELL, find /tmp/pulse -mmin -1 | grep -q .]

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
      <<: *checked
      # Over TCP, since the image's first-time setup answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=poolweb]

  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only "there is work to do", so there is nothing to save.
    command: [redis-server, --port, "6379", --save, ""]
    networks: [backend]
    healthcheck:
      <<: *checked
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *server
    command: [poolweb, migrate]
    restart: "no"
    environment:
      <<: *environment
      POOLWEB_JOIN_TOKEN: ${POOLWEB_JOIN_TOKEN:?set it in .env}
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *server
    command: [poolweb, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000
    networks: [backend, agents]
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]

  worker:
    <<: *server
    command: [poolweb, worker, --pulse-file, /tmp/pulse]
    # It finishes its cycle first. Killing it loses nothing.
    stop_grace_period: 20s
    healthcheck: *pulse

  beat:
    <<: *server
    command: [poolweb, beat, --pulse-file, /tmp/pulse]
    healthcheck: *pulse

  # Jobs run here, so it is on no network with the database or Redis.
  agent:
    build: .
    restart: unless-stopped
    # Jobs cannot outlive the container: stopping or replacing it sends them back to the queue.
    # To upgrade the agent and keep them: docker compose exec agent /opt/poolweb/deploy/upgrade-agent.sh
    command: [poolweb, agent, --name, compose, --scratch-dir, /var/tmp/scratch, --stop-jobs-on-exit]
    stop_grace_period: 30s
    # As root it gives each user's jobs a uid of their own.
    user: root
    init: true
    environment:
      POOLWEB_URL: http://web:8000
      POOLWEB_JOIN_TOKEN: ${POOLWEB_JOIN_TOKEN:?set it in .env}
      POOLWEB_AGENT_DIR: /var/lib/poolweb-agent
      POOLWEB_AGENT_RESTART_AS: /var/lib/poolweb-upgrade/bin/poolweb-agent
    volumes:
      - agent:/var/lib/poolweb-agent
      - scratch:/var/tmp
    networks: [agents]
    depends_on:
      web: { condition: service_healthy }
    healthcheck:
      <<: *checked
      # Touched for each report that the server has answered.
      test: [CMD-SHELL, find /var/lib/poolweb-agent/pulse -mmin -2 | grep -q .]

networks:
  backend:
  agents:

volumes:
  postgres:
  data:
  agent:
  scratch:
