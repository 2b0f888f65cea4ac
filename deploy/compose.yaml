# A farm on one machine, which only that machine can reach. docs/deploy.md has the steps.
name: kiln

# Nothing here has TLS, since the networks between the containers stay on this machine.
x-database: &database
  KILN_DATABASE_URL: postgres://kiln:${POSTGRES_PASSWORD:?see docs/deploy.md}@postgres/kiln?sslmode=disable

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Set these variables, and POSTGRES_IMAGE, to take the base images from elsewhere.
x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  args: [RUST_IMAGE, DEBIAN_IMAGE, MICROMAMBA_IMAGE]

x-coordinator: &coordinator
  <<: *confined
  build: { <<: *build, target: coordinator }

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: kiln
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
    healthcheck:
      # Over TCP, since the server that sets the database up listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kiln]
      interval: 2s
      retries: 30
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped

  s3:
    build: { <<: *build, target: s3 }
    environment:
      MINIO_ROOT_USER: kiln
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY:?see docs/deploy.md}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["files:/var/lib/kiln"]
    restart: unless-stopped

  migrate:
    <<: *coordinator
    command: [migrate]
    environment:
      <<: *database
      KILN_ADMIN_TOKEN: ${ADMIN_TOKEN:?see docs/deploy.md}
      KILN_WORKER_TOKEN: ${WORKER_TOKEN:?see docs/deploy.md}
    depends_on:
      postgres: { condition: service_healthy }

  coordinator:
    <<: *coordinator
    environment:
      <<: *database
      KILN_LISTEN: 0.0.0.0:7420
      KILN_ALLOW_PLAINTEXT: "true"
      KILN_STORE: s3://kiln/farm
      KILN_S3_ENDPOINT: http://s3:9000
      KILN_S3_ACCESS_KEY: kiln
      KILN_S3_SECRET_KEY: ${S3_SECRET_KEY:?see docs/deploy.md}
      # A client on the host cannot reach the bucket.
      KILN_NO_PRESIGN: "true"
    ports: ["127.0.0.1:7420:7420"]
    networks: [default, workers]
    depends_on:
      migrate: { condition: service_completed_successfully }
      s3: { condition: service_started }
    restart: unless-stopped

  worker:
    <<: *confined
    build: { <<: *build, target: worker }
    environment:
      KILN_SERVER: http://coordinator:7420
      KILN_ALLOW_PLAINTEXT: "true"
      KILN_TOKEN: ${WORKER_TOKEN:?see docs/deploy.md}
      KILN_POOL: default
      KILN_GRACE: 25s
    stop_grace_period: 35s
    deploy:
      resources:
        limits: { cpus: "2", memory: 4G }
    volumes: [/var/lib/kiln]
    networks: [workers]
    depends_on: [coordinator]
    restart: unless-stopped

networks:
  workers: { internal: true }

volumes:
  database:
  files:
