# A shop in PostgreSQL and one in MySQL, copied into Kafka by one worker. See docs/installing.md.
# It is for trying rowferry out: its passwords are public, so every port is on loopback alone.
name: rowferry

x-patience: &patience
  interval: 5s
  timeout: 20s
  retries: 10
  start_period: 2m

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: change-me
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./docker/postgres.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck:
      <<: *patience
      # Over TCP, which the server that runs the first SQL does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  mysql:
    image: mysql:8.4
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON, --binlog-row-metadata=FULL]
    environment:
      MYSQL_DATABASE: shop
      MYSQL_ROOT_PASSWORD: change-me
    ports: ["127.0.0.1:3306:3306"]
    volumes:
      - mysql:/var/lib/mysql
      - ./docker/mysql.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck:
      <<: *patience
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # With the defaults, groups and transactions would wait for three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  registry:
    image: confluentinc/cp-schema-registry:7.9.1
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:19092
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8081/subjects"]

  rowferry:
    build: .
    command: [worker, /etc/rowferry/worker.properties, /etc/rowferry/postgres.json, /etc/rowferry/mysql.json]
    environment:
      # For the other commands, as in: docker compose exec rowferry rowferry tail …
      ROWFERRY_BOOTSTRAP_SERVERS: kafka:19092
      ROWFERRY_SCHEMA_REGISTRY: http://registry:8081
      ROWFERRY_WORKER: http://127.0.0.1:8083
    ports: ["127.0.0.1:8083:8083"]
    volumes:
      - ./docker:/etc/rowferry:ro
    depends_on:
      postgres: {condition: service_healthy}
      mysql: {condition: service_healthy}
      kafka: {condition: service_healthy}
      registry: {condition: service_healthy}
    healthcheck:
      <<: *patience
      # The image has no curl.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/8083 && printf 'GET /health HTTP/1.0\r\nHost:127.0.0.1\r\n\r\n' >&3 && head -n 1 <&3 | grep -q ' 200'

volumes:
  postgres:
  mysql:
  kafka:
