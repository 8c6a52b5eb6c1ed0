#!/usr/bin/env bash
# A pump's state from its sensors, one of which drifts. The metrics show the alert and the recovery.
source "$(dirname "$0")/common.sh"

create $name-readings
stream-nb run --group $name --input $name-readings --output $name-states \
    --half-life 1000 --metrics ${ports[0]} &
await_ready ${ports[0]}

sent=0
for phase in readings drifted-readings; do
    python data.py $phase | produce $name-readings
    consume $name-states -c $((sent += 12000)) >/dev/null
    echo "After the $phase:"
    curl -s 127.0.0.1:${ports[0]}/metrics | grep -E '^stream_nb_(accuracy|drift_alerts_total)'
done
