"""Runs one of the three consumers. An event may arrive many times, and takes effect once."""

import argparse
import json

import psycopg
from confluent_kafka import Consumer, KafkaException, Message

# Each service's effect for an OrderPlaced event. An email cannot be rolled back, so it is queued here and sent later.
SERVICES = {
    "inventory": "INSERT INTO reservations VALUES (%(order_id)s, %(item)s, %(quantity)s)",
    "billing": "INSERT INTO invoices VALUES (%(order_id)s, %(customer)s, %(cents)s)",
    "notification": "INSERT INTO queued_emails VALUES (%(order_id)s, %(customer)s, 'Thank you for your ' || %(item)s)",
}


def handle_message(database: psycopg.Connection, service: str, message: Message) -> None:
    headers = {
        name: value.decode() for name, value in dict(message.headers() or []).items() if isinstance(value, bytes)
    }
    if headers["eventType"] != "OrderPlaced":
        return
    order = json.loads(message.value() or b"")

    # The id and the effect commit together, so a crash leaves both or neither.
    with database.transaction():
        insert_event_id = "INSERT INTO handled_events VALUES (%s, %s) ON CONFLICT DO NOTHING"
        is_new = database.execute(insert_event_id, (service, headers["id"])).rowcount == 1
        if is_new:
            database.execute(SERVICES[service], order)
    print(f"{service} {'handled' if is_new else 'skipped'} order {order['order_id']}\n", end="", flush=True)


def consume_events(database: psycopg.Connection, consumer: Consumer, service: str) -> None:
    while True:
        if (message := consumer.poll(0.5)) is None:
            continue
        if error := message.error():
            raise KafkaException(error)
        handle_message(database, service, message)
        consumer.commit(message=message, asynchronous=False)  # A crash before this commit redelivers the event.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("service", choices=SERVICES)
    for flag in "--database", "--brokers", "--topic":
        parser.add_argument(flag, required=True)
    parser.add_argument("-X", dest="properties", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    settings = {
        "bootstrap.servers": options.brokers,
        "group.id": f"{options.topic}.{options.service}",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        **dict(pair.split("=", 1) for pair in options.properties),
    }
    with psycopg.connect(options.database, autocommit=True) as database, Consumer(settings) as consumer:
        consumer.subscribe([options.topic])
        consume_events(database, consumer, options.service)


if __name__ == "__main__":
    main()
