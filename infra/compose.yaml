# An S3 store, PostgreSQL, a Dask cluster and the map server, published on loopback only. See docs/operations.md.
name: timbercube

x-timbercube: &timbercube
  build:
    context: ..
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-bucket-settings: &bucket-settings
  AWS_ENDPOINT_URL: http://store:8333
  AWS_ACCESS_KEY_ID: ${TIMBERCUBE_S3_KEY:?Choose an access key for the store}
  AWS_SECRET_ACCESS_KEY: ${TIMBERCUBE_S3_SECRET:?Choose a secret key for the store}
  AWS_EC2_METADATA_DISABLED: "true"

x-after-bucket: &after-bucket
  bucket:
    condition: service_completed_successfully

services:
  store:
    image: chrislusf/seaweedfs:4.21
    entrypoint: [weed]
    # Only the S3 port asks for a key, so the others stay inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.peers=none
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -s3.iam=false
      - -s3.config=/etc/s3.json
    configs:
      - source: identity
        target: /etc/s3.json
    volumes: ["store:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  bucket:
    <<: *timbercube
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().mkdirs('timbercube', exist_ok=True)"]
    environment: *bucket-settings
    depends_on:
      store:
        condition: service_healthy

  # Only the server reaches it, so it publishes no port.
  database:
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: timbercube
      POSTGRES_PASSWORD: ${TIMBERCUBE_DATABASE_PASSWORD:?Choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, timbercube]
      interval: 2s
      retries: 60
    restart: unless-stopped

  scheduler:
    <<: *timbercube
    command: [dask, scheduler, --port, "8786", --no-dashboard]
    ports: ["127.0.0.1:8786:8786"]
    restart: unless-stopped

  worker:
    <<: *timbercube
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GiB, --no-dashboard]
    environment:
      <<: *bucket-settings
      MALLOC_TRIM_THRESHOLD_: "268435456"
      MALLOC_MMAP_THRESHOLD_: "33554432"
    depends_on: *after-bucket
    deploy:
      replicas: ${TIMBERCUBE_WORKERS:-2}
    restart: unless-stopped

  # It exits, and is started again, until its cube and its run are there. With no cube named, they are the demo's.
  server:
    <<: *timbercube
    command:
      - sh
      - -c
      - |
        [ -n "$$CUBE" ] || CUBE=s3://timbercube/demo/cube.zarr RUN=$${RUN:-s3://timbercube/demo/run}
        exec timbercube serve "$$CUBE" $${RUN:+--run "$$RUN"} --store s3://timbercube/store --host 0.0.0.0
    environment:
      <<: *bucket-settings
      CUBE: ${TIMBERCUBE_CUBE:-}
      RUN: ${TIMBERCUBE_RUN:-}
      TIMBERCUBE_TOKEN: ${TIMBERCUBE_TOKEN:?Choose a token for the map server}
      TIMBERCUBE_DATABASE: postgresql://timbercube@database/timbercube
      PGPASSWORD: ${TIMBERCUBE_DATABASE_PASSWORD:?}
    depends_on:
      <<: *after-bucket
      database:
        condition: service_healthy
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
    restart: unless-stopped

  # docker compose run --rm client screen ...
  # It works in the folder TIMBERCUBE_FILES, by default the one that the shell is in.
  client:
    <<: *timbercube
    profiles: [client]
    entrypoint: [timbercube]
    # Without capabilities, only the folder's owner can write to it.
    user: ${TIMBERCUBE_USER:-1000:1000}
    working_dir: /files
    volumes:
      - {type: bind, source: "${TIMBERCUBE_FILES:-${PWD:-..}}", target: /files}
    environment:
      <<: *bucket-settings
      # That user is not in the image, and has no home there.
      HOME: /tmp
      USER: timbercube
    depends_on: *after-bucket

configs:
  identity:
    content: |
      {"identities": [{
        "name": "timbercube",
        "credentials": [{"accessKey": "${TIMBERCUBE_S3_KEY:?}", "secretKey": "${TIMBERCUBE_S3_SECRET:?}"}],
        "actions": ["Admin", "Read", "Write", "List"]
      }]}

volumes:
  database:
  store:
