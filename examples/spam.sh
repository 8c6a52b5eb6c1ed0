#!/usr/bin/env bash
# A spam filter that learns an old filter's mistake, until readers correct it.
source "$(dirname "$0")/common.sh"

# In service, leave out --exit-at-end. Here it shows that a restart loses nothing.
catch_up() {
    stream-nb run --group $name --input $name-mail --output $name-verdicts --id id \
        --label-topic $name-corrections --label-wait 7d --reasons 2 --exit-at-end
}
newsletter() {
    echo '{"id": "'$1'", "body": "Your garden club newsletter: tulips this week"}'
}

create $name-mail
create $name-corrections

python data.py mails | produce $name-mail
catch_up
newsletter before | produce $name-mail
catch_up

python data.py corrections | produce $name-corrections
catch_up
newsletter after | produce $name-mail
catch_up

consume $name-verdicts -e | grep -E '"id":"(before|after)"'
