# The app of docs/fastapi.md, a worker and PostgreSQL. docs/containers.md has the steps.

x-app: &app
  build: .
  restart: unless-stopped
  depends_on:
    db:
      condition: service_healthy
  environment:
    DATABASE_URL: postgresql+asyncpg://shop:${DB_PASSWORD}@db/shop # for the app itself
    QUEUE_URL: postgresql://shop:${DB_PASSWORD}@db/shop
    QUEUE_APP: jobs # the module with your jobs and event handlers; remove this line if you have none
    MAIL_FROM_ADDRESS: shop@example.com
    MAIL_DRIVER: postmark
    MAIL_API_KEY: ${MAIL_API_KEY}

services:
  web:
    <<: *app
    command: ["uvicorn", "main:app", "--host", "0.0.0.0"]
    ports: ["8000:8000"]

  worker:
    <<: *app
    command: ["mailq", "worker", "--listen", "127.0.0.1:9464"]
    init: true
    # Longer than the worker's --grace, which is 25 seconds.
    stop_grace_period: 40s
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]

  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${DB_PASSWORD}
    volumes: ["db:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "shop"]
      interval: 2s
      retries: 30

volumes:
  db:
