# What every example starts with. Each run has topics of its own.
set -euo pipefail
cd "$(dirname "$0")"
export STREAM_NB_BROKERS=${1:-127.0.0.1:9092}
ports=("${2:-9100}" "${3:-9101}")
name=$(basename "$0" .sh)-$RANDOM
files=$(mktemp -d)
trap 'jobs -rp | xargs -r kill; wait; rm -r "$files"' EXIT

create() { stream-nb send /dev/null --topic "$@"; }
produce() { kcat -P -b "$STREAM_NB_BROKERS" -t "$@"; }
consume() { kcat -C -b "$STREAM_NB_BROKERS" -q -t "$@"; }  # kcat reads committed by default.
await_ready() { curl -sf -o /dev/null --retry 120 --retry-delay 1 --retry-all-errors "127.0.0.1:$1/ready"; }
