CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, total integer NOT NULL);

CREATE TABLE outbox (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    aggregate_type text NOT NULL,
    aggregate_id text NOT NULL,
    type text NOT NULL,
    payload jsonb,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- With these privileges the relay creates its own publication and slot. `walrelay sql` prints a set-up with fewer.
CREATE ROLE walrelay LOGIN REPLICATION PASSWORD 'demo';
GRANT CREATE ON DATABASE shop TO walrelay;
ALTER TABLE outbox OWNER TO walrelay;
