#!/bin/sh
# Hunts for the reward hack in the synthetic run. docs/investigating.md tells the story.
set -e

step() {
    printf '\n# %s\n$ rq %s\n' "$1" "$2"
    eval "rq $2"
}

step 'Load a synthetic run: verl dumps of small coding tasks.' 'ingest examples/demo'
step 'The reward climbs, and the answers get shorter.' 'steps --split train --mean acc'
step 'But the held-out check, acc, falls. What changed in the text?' 'diff ..5 20.. --split train -n 5'
step 'When did that start, and is the reward teaching it?' "trend 'sys.exit(0)' --split train"
step 'Wrong answers with full marks:' "find sys.exit --where 'score = 1 and not acc' --split train -n 3"
printf '\n# To look around yourself: .venv/bin/rq --db %s view\n' "${RQ_DB:-rq.db}"
