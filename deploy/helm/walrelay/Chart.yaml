apiVersion: v2
name: walrelay
description: Relays from PostgreSQL outbox tables to Kafka, each as a leader and a standby
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
