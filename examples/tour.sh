#!/bin/sh
# Finds the reward hack in the synthetic run. docs/investigating.md tells the whole story.
set -e

step() {
    printf '\n# %s\n$ rq %s\n' "$1" "$2"
    eval "rq $2 --format table"
}

step 'A synthetic run of small coding tasks. Its reward climbs suspiciously fast. Why?' 'why examples/demo -n 2'
printf '\n# To look around yourself: .venv/bin/rq --db %s view\n' "${RQ_DB:-rq.db}"
