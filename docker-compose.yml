# Kafka, a worker and a sample feed: docker compose up --build
# More workers: docker compose up --scale worker=3
name: stream-nb

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    # The image drops its own settings once any is given, so this is the full set.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    # Healthy once the input topic exists, which a worker requires.
    healthcheck:
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic segments
      interval: 10s
      timeout: 30s
      retries: 12

  worker:
    build: .
    command: run --group segments --input segments --output predictions --metrics 0.0.0.0:9100
    environment: &brokers
      STREAM_NB_BROKERS: kafka:19092
    depends_on: &after-kafka
      kafka: { condition: service_healthy }
    restart: on-failure
    stop_grace_period: 30s
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/ready')"
      interval: 10s
      start_period: 60s

  # Image segments, a data set that ships inside river.
  feed:
    build: .
    entrypoint: ["sh", "-c"]
    command:
      - |
        python -c "
        import json, river.datasets
        for x, y in river.datasets.ImageSegments(): print(json.dumps({**x, 'label': y}))
        " | stream-nb send - --topic segments --rate 20
    environment: *brokers
    depends_on: *after-kafka

volumes:
  kafka:
