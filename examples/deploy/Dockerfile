# One image for both the app and the worker. Copy this to your app's folder.
FROM python:3.13-slim

# pip needs git for a git+https:// line in requirements.txt.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
# .dockerignore leaves out .env, so that no secret ends up in the image.
COPY . .

USER nobody
