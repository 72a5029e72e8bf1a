-- Every second, an order and its event in one transaction.
\set ON_ERROR_STOP on
\set QUIET on
\pset tuples_only on
\pset format unaligned

WITH placed AS (INSERT INTO orders (total) VALUES (1 + random() * 99) RETURNING *)
INSERT INTO outbox (aggregate_type, aggregate_id, type, payload)
SELECT 'order', id, 'OrderPlaced', to_jsonb(placed) FROM placed
RETURNING 'placed order ' || aggregate_id
\watch 1
