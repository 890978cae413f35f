# The whole service on one host. It has no default secret: docs/deployment.md shows how to write them to `.env`.
name: onnxmill

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}

# These come before `.env`, all of which reaches the API and the workers.
x-settings: &settings
  <<: *s3-credentials
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  ONNXMILL_DATABASE_URL: ${ONNXMILL_DATABASE_URL:-postgresql://onnxmill@postgres:5432/onnxmill}
  ONNXMILL_BROKER_URL: ${ONNXMILL_BROKER_URL:-redis://redis:6379/0}
  ONNXMILL_STORE: ${ONNXMILL_STORE:-s3://onnxmill}
  ONNXMILL_API_KEY: "" # only the API gets it
  # Every bucket of the S3 server below. Narrow these if you point the service at another.
  ONNXMILL_ALLOW_READ: ${ONNXMILL_ALLOW_READ:-s3://}
  ONNXMILL_ALLOW_WRITE: ${ONNXMILL_ALLOW_WRITE:-s3://}

x-onnxmill: &onnxmill
  build: .
  env_file: [{path: .env, required: false}]
  environment: *settings
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-serving: &serving
  <<: *onnxmill
  restart: unless-stopped
  volumes: ["scratch:/var/lib/onnxmill"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12

services:
  migrate:
    <<: *onnxmill
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_started}

  api:
    <<: *serving
    command: [api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      ONNXMILL_API_KEY: ${ONNXMILL_API_KEY:?set it in .env}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8000:8000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *serving
    command: [worker, --concurrency, "${WORKER_CONCURRENCY:-2}"]
    stop_grace_period: 30s # more than ONNXMILL_DRAIN_SECONDS

  postgres:
    image: postgres:18.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: onnxmill
      POSTGRES_DB: onnxmill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, onnxmill]

  # Messages only wake workers, so Redis saves nothing.
  redis:
    image: redis:8.8.0
    restart: unless-stopped
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --protected-mode, "no", --save, ""]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -p, "6379", ping]

  # SeaweedFS opens a gRPC port beside its S3 port, on which anyone could add an administrator, and its filer asks for
  # no credentials either. So it has no network, and this passes on S3 alone, through a socket.
  s3:
    image: alpine/socat:1.8.0.3
    restart: unless-stopped
    command: [-b262144, "TCP4-LISTEN:8333,bind=0.0.0.0,fork,reuseaddr,nodelay,backlog=256", "UNIX-CONNECT:/tmp/s3.sock"]
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8333:8333"]
    volumes: ["s3-socket:/tmp"]
    depends_on:
      seaweedfs: {condition: service_healthy}

  seaweedfs:
    image: chrislusf/seaweedfs:4.46
    restart: unless-stopped
    network_mode: none
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.port=9333
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.port=8080
      - -volume.max=10000 # each bucket takes seven, which hold no more disk than their contents
      - -filer.port=8888
      - -s3
      - -s3.localSocket=/tmp/s3.sock
      - -s3.port=8334
      - -s3.port.iceberg=0
    environment: *s3-credentials
    volumes: ["s3:/data", "s3-socket:/tmp"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, --unix-socket, /tmp/s3.sock, "http://127.0.0.1/healthz"]

volumes:
  postgres:
  s3:
  s3-socket:
  scratch:
