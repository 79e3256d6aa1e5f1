# A fleet on one machine. Build the image (deploy/docker/Dockerfile), copy example.env to .env, fill it in, and:
#
#   docker compose up -d --scale worker=4
name: pairwise

x-environment: &environment
  PAIRWISE_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379/0
  PAIRWISE_LOG_FORMAT: json

x-s3-login: &s3-login
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?Set S3_ACCESS_KEY in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Set S3_SECRET_KEY in .env}

x-storage: &storage
  <<: *s3-login
  PAIRWISE_STORAGE_URL: s3://pairwise
  AWS_ENDPOINT_URL: http://s3:8333

x-service: &service
  image: pairwise-workers
  pull_policy: never
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}
  depends_on:
    redis: {condition: service_healthy}
    s3: {condition: service_healthy}

services:
  redis:
    image: redis:7.2-alpine
    command:
      - redis-server
      - /etc/redis/redis.conf
      - --bind
      - 0.0.0.0
      - --dir
      - /data
      - --requirepass
      - ${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ../../config/redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    ports: ["${REDIS_PUBLISH:-127.0.0.1:6379}:6379"]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  # The login is its administrator's, whose first write creates the bucket.
  s3:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0  # As many as the disk holds.
      # The servers behind the gateway ask for no login, so they stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-login
    volumes: ["s3:/data"]
    ports: ["${S3_PUBLISH:-127.0.0.1:8333}:8333"]
    restart: unless-stopped
    logging: {driver: local}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  worker:
    <<: *service
    image: ${WORKER_IMAGE:-pairwise-workers}
    pull_policy: missing
    command: [worker]
    environment:
      <<: [*environment, *storage]
      # These are passed on if .env or the shell sets them. Only workers get API keys.
      PAIRWISE_WORKER_CONCURRENCY:
      PAIRWISE_ALLOW_ENDPOINTS:
      PAIRWISE_ALLOW_KEYS:
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
    # Longer than PAIRWISE_GRACE_SECONDS (25), after which a worker hands its cases back.
    stop_grace_period: 40s
    healthcheck:
      test: [CMD, pairwise, health]
      interval: 30s
      timeout: 15s
      start_period: 60s

  flower:
    <<: *service
    command: [flower, --address, 0.0.0.0, --port, "5555"]
    environment:
      <<: [*environment, *storage]
      FLOWER_BASIC_AUTH: ${FLOWER_BASIC_AUTH:?Set FLOWER_BASIC_AUTH in .env, as USER:PASSWORD}
    ports: ["${FLOWER_PUBLISH:-127.0.0.1:5555}:5555"]

  metrics:
    <<: *service
    command: [metrics, --address, 0.0.0.0, --port, "9555"]
    environment: *environment
    ports: ["${METRICS_PUBLISH:-127.0.0.1:9555}:9555"]

volumes:
  redis:
  s3:
