# PostgreSQL, two replicas and a proxy. See docs/deployment.md.
services:
  database:
    # The volume belongs to this PostgreSQL major version and this Debian release's collations.
    # Before changing either, see "Upgrading the database image" in docs/deployment.md.
    image: pgvector/pgvector:0.8.7-pg17-bookworm
    restart: unless-stopped
    shm_size: 512m
    # Terse errors quote no rows, and an HNSW index builds far faster when it fits in memory.
    command: ["postgres", "-c", "log_error_verbosity=terse", "-c", "maintenance_work_mem=400MB"]
    environment:
      POSTGRES_USER: mien
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a long random value}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "mien"]
      interval: 2s
      retries: 30

  mien-1: &replica
    build: .
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    stop_grace_period: 35s
    environment:
      MIEN_ADMIN_KEY: ${MIEN_ADMIN_KEY:?set MIEN_ADMIN_KEY to a long random value}
      MIEN_DATABASE_URL: postgresql://mien@database/mien
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a long random value}
      MIEN_ENCRYPTION_KEY: ${MIEN_ENCRYPTION_KEY:-}
      MIEN_MQTT_URL: ${MIEN_MQTT_URL:-}
      MIEN_INDEX: ${MIEN_INDEX:-memory}
    depends_on:
      database:
        condition: service_healthy

  mien-2: *replica

  proxy:
    image: nginxinc/nginx-unprivileged:1.28-alpine
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    ports:
      - ${MIEN_LISTEN:-127.0.0.1:8000}:8080
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      mien-1:
        condition: service_healthy
      mien-2:
        condition: service_healthy

volumes:
  database:
