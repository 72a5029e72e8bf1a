# A demonstration: `docker compose up` places an order every second and prints its event as Kafka delivers it.
# The relay's page is at http://localhost:9464. The passwords are public, and `docker compose down -v` removes all data.
name: walrelay

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=1GB]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: demo
    volumes:
      - ./deploy/compose/schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro,z
    healthcheck:
      # Over TCP, which is closed until the schema is in place.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://kafka:9092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG4J_ROOT_LOGLEVEL: WARN
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/kafka/9092"]
      interval: 2s
      retries: 60

  walrelay:
    build: .
    environment:
      WALRELAY_DATABASE: postgresql://walrelay:demo@postgres:5432/shop
      WALRELAY_BROKERS: kafka:9092
      WALRELAY_GROUP: printer
    ports:
      - 127.0.0.1:9464:9464
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  # Represents your application.
  shop:
    image: postgres:17
    command: [psql, "postgresql://postgres:demo@postgres:5432/shop", --file=/orders.sql]
    volumes:
      - ./deploy/compose/orders.sql:/orders.sql:ro,z
    restart: on-failure
    depends_on:
      postgres: {condition: service_healthy}

  # Represents your consumers.
  printer:
    image: apache/kafka:4.4.0
    command:
      - /opt/kafka/bin/kafka-console-consumer.sh
      - --bootstrap-server=kafka:9092
      - --topic=outbox.event.order
      - --group=printer
      - --from-beginning
      - --formatter-property=print.key=true
      - --formatter-property=print.headers=true
    depends_on:
      kafka: {condition: service_healthy}
