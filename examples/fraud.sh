#!/usr/bin/env bash
# A fraud scorer that starts from a CSV of history, and goes on learning on two workers.
source "$(dirname "$0")/common.sh"

# The evaluation's last table shows what each threshold would catch, and at what cost.
python data.py history >"$files/history.csv"
stream-nb evaluate "$files/history.csv" --id id --split 0.3
stream-nb learn "$files/history.csv" --id id --save "$files/history.nb"

create $name-payments --partitions 4
for port in "${ports[@]}"; do
    stream-nb run --group $name --input $name-payments --output $name-scores --id id \
        --from-model "$files/history.nb" --start-at earliest \
        --threshold fraud=0.2 --reasons 2 --metrics $port &
done
for port in "${ports[@]}"; do await_ready $port; done

python data.py payments | stream-nb send - --topic $name-payments --key id
consume $name-scores -c 10000 >"$files/scores.jsonl"
echo "$(grep -c '"prediction":"fraud"' "$files/scores.jsonl") payments were flagged, such as:"
grep -m 1 '"prediction":"fraud"' "$files/scores.jsonl"

stream-nb export --group $name --save "$files/now.nb"
stream-nb inspect "$files/now.nb"
