-- One database keeps the example short. No service reads another's tables, so each could have its own.

-- The order service
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text NOT NULL,
    item text NOT NULL,
    quantity int NOT NULL
);
CREATE TABLE outbox (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    aggregate_type text NOT NULL,
    aggregate_id text NOT NULL,
    type text NOT NULL,
    payload jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Every consumer
CREATE TABLE handled_events (service text, event_id uuid, PRIMARY KEY (service, event_id));

-- Inventory, billing and notification. Nothing here is unique, so an event that was handled twice would show.
CREATE TABLE reservations (order_id bigint NOT NULL, item text NOT NULL, quantity int NOT NULL);
CREATE TABLE invoices (order_id bigint NOT NULL, customer text NOT NULL, cents int NOT NULL);
CREATE TABLE queued_emails (order_id bigint NOT NULL, recipient text NOT NULL, body text NOT NULL);
