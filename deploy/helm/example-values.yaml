image:
  repository: registry.example.com/walrelay

defaults:
  options:
    brokers: kafka:9093
    kafka-property:
      security.protocol: SASL_SSL
      sasl.mechanism: SCRAM-SHA-512
      sasl.username: walrelay
    kafka-property-file:
      sasl.password: /secrets/kafka-login/password

relays:
  - name: shop
    options:
      database: postgresql://walrelay@shop-rw/shop
      database-password-file: /secrets/shop-login/password
      dead-letter-table: outbox_dead_letters
    secrets: [kafka-login, shop-login]

  - name: billing
    options:
      table: [invoices.outbox, refunds.outbox]
      exactly-once: true
    secretEnv:
      WALRELAY_DATABASE: {name: billing-login, key: uri}
    secrets: [kafka-login]
