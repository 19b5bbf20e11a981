#!/bin/sh
# The chat path with nothing but curl: store, recall, record the answer, give a thumb.
set -eu
: "${RECALLD_API_KEY:?Set RECALLD_API_KEY to the key that recalld printed.}"

post() {
    curl --silent --show-error --fail-with-body "${RECALLD_URL:-http://127.0.0.1:8000}/v1/$1" \
        --header "Authorization: Bearer $RECALLD_API_KEY" --header 'Content-Type: application/json' --data "$2"
    echo
}

post sources '{"external_id": "refunds.md", "text": "Refunds are paid within 14 days of a return."}'

answer=$(post recall '{"query": "When do I get my money back?", "user_id": "u1", "session_id": "s1"}')
printf '%s\n' "$answer"
recall_id=$(printf '%s' "$answer" | sed 's/^{"recall_id":"\([^"]*\)".*/\1/') # or: jq -r .recall_id

post turns '{"user_id": "u1", "session_id": "s1", "turns": [
    {"role": "user", "content": "When do I get my money back?"},
    {"role": "assistant", "content": "Within 14 days of your return.", "recall_ids": ["'"$recall_id"'"]}]}'

post feedback '{"recall_id": "'"$recall_id"'", "signal": "helpful"}'
