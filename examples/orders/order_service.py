"""The producer. It writes only to PostgreSQL, and has no Kafka client."""

from psycopg import Connection
from psycopg.types.json import Jsonb

PRICES_IN_CENTS = {"kettle": 3900, "teapot": 2450, "teacup": 600}


def place_order(database: Connection, customer: str, item: str, quantity: int) -> int:
    """The order and its event commit together, or neither does."""
    with database.transaction():
        [(order_id,)] = database.execute(
            "INSERT INTO orders (customer, item, quantity) VALUES (%s, %s, %s) RETURNING id", (customer, item, quantity)
        )
        cents = PRICES_IN_CENTS[item] * quantity
        event = {"order_id": order_id, "customer": customer, "item": item, "quantity": quantity, "cents": cents}
        database.execute(
            "INSERT INTO outbox (aggregate_type, aggregate_id, type, payload) VALUES ('order', %s, 'OrderPlaced', %s)",
            (str(order_id), Jsonb(event)),
        )
    return int(order_id)
