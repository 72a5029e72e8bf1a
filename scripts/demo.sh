#!/usr/bin/env bash
# Relays a few orders from a temporary PostgreSQL to librdkafka's embedded Kafka cluster, and checks what arrives.
# `make deps demo` runs it. WALRELAY names the program; PG_BIN picks another PostgreSQL.
set -euo pipefail

walrelay=$(realpath -e "${WALRELAY:-$(dirname "$0")/../build/walrelay}")
pg_bin=${PG_BIN:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
readonly walrelay pg_bin topic=outbox.event.order
relay_pid='' kafka_pid=''

print_heading() {
    printf '\n== %s\n' "$*"
}

fail() {
    echo "The demo failed: $*" >&2
    tail -n 20 ./*.log >&2 || true
    exit 1
}

# wait_until 'DESCRIPTION' COMMAND...
wait_until() {
    local deadline=$((SECONDS + 30))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "waited 30 s for $1."
        sleep 0.05
    done
}

# PostgreSQL refuses to run as root.
pg_ctl() {
    local as=()
    ((EUID != 0)) || as=(setpriv --reuid postgres --regid postgres --init-groups)
    "${as[@]}" "$pg_bin/pg_ctl" --silent --pgdata "$work_directory/data" "$@"
}

sql() {
    "$pg_bin/psql" --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 "$database" --command "$1"
}

clean_up() {
    local pid
    for pid in $relay_pid $kafka_pid; do
        kill -KILL "$pid" || true
        wait "$pid" || true
    done 2>/dev/null
    [[ ! -f $work_directory/data/postmaster.pid ]] || pg_ctl stop --mode immediate
    rm -rf "$work_directory"
}

start_postgres() {
    ((EUID != 0)) || chown postgres "$work_directory"
    pg_ctl initdb -o '--username postgres --auth trust --encoding UTF8 --locale C --no-sync'
    pg_ctl start --log postgres.log -o "-c wal_level=logical -c listen_addresses= -k $work_directory" ||
        fail "PostgreSQL did not start."
    sql "CREATE TABLE orders (id int PRIMARY KEY, item text NOT NULL);
         CREATE TABLE outbox (
             id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregate_type varchar, aggregate_id varchar,
             type varchar, payload jsonb, created_at timestamptz DEFAULT now())"
}

# One kcat process both hosts the cluster and prints what the topic receives.
start_kafka() {
    touch kafka.log
    kcat -F /dev/null -X test.mock.num.brokers=1 -b ignored -C -u -t "$topic" -o beginning \
        -f '%t [%p]  key=%k  %h  %s\n' >records 2>kafka.log &
    kafka_pid=$!
    wait_until "the embedded Kafka cluster" grep -q 'Reached end of topic' kafka.log
    brokers=$(sed -n 's/.*Mock cluster enabled.* replaced with //p' kafka.log)
}

start_relay() {
    touch walrelay.log
    "$walrelay" run --database "$database" --brokers "$brokers" 2>walrelay.log &
    relay_pid=$!
    wait_until "walrelay to start" grep -q 'streaming from slot' walrelay.log
}

# place_order ID ITEM COMMIT|ROLLBACK
place_order() {
    sql "BEGIN;
         INSERT INTO orders VALUES ($1, '$2');
         INSERT INTO outbox (aggregate_type, aggregate_id, type, payload)
             VALUES ('order', '$1', 'OrderPlaced', jsonb_build_object('order', $1, 'item', '$2'));
         $3"
    printf 'order %s  %-8s %s\n' "$@"
}

get_slot_position() {
    sql "SELECT confirmed_flush_lsn FROM pg_replication_slots"
}

has_slot_reached() {
    [[ $(sql "SELECT confirmed_flush_lsn >= '$1' FROM pg_replication_slots") == t ]]
}

have_records_arrived() {
    (($(wc -l <records) >= $1))
}

# The caller's own settings must not reach the temporary servers.
unset "${!PG@}" "${!WALRELAY_@}"
work_directory=$(mktemp -d -t walrelay-demo.XXXXXX)
readonly work_directory database="host=$work_directory user=postgres dbname=postgres"
trap clean_up EXIT
cd "$work_directory"

print_heading "Starting a temporary PostgreSQL with an outbox table, and an embedded Kafka cluster"
start_postgres
start_kafka

print_heading "walrelay run --database '$database' --brokers $brokers"
start_relay
cat walrelay.log
before=$(get_slot_position)

print_heading "Placing orders: each transaction writes the order and its event"
place_order 1 kettle COMMIT
place_order 2 teapot COMMIT
place_order 3 anvil ROLLBACK
place_order 4 teacups COMMIT
wait_until "the slot to advance" has_slot_reached "$(sql 'SELECT pg_current_wal_lsn()')"

print_heading "Records in Kafka"
wait_until "three records" have_records_arrived 3
cat records
keys=$(grep -o 'key=[0-9]*' records | sort | xargs)
[[ $keys == 'key=1 key=2 key=4' ]] || fail "expected orders 1, 2 and 4, but got $keys."

print_heading "The slot advanced from $before to $(get_slot_position), once Kafka had acknowledged them"
kill -TERM "$relay_pid"
wait "$relay_pid" || fail "walrelay did not stop cleanly."
relay_pid=''
echo "The three committed orders arrived, and the one that was rolled back did not."
