#!/usr/bin/env bash
# Find the faults in a file of sensor readings.
#   find_faults.sh freezers.csv
# If it takes a column for the wrong thing, add --time COL, --device COL or --ignore COL.
set -eu

# It prints the incidents. The folder gets them as JSON Lines, and a report with a chart of each.
fedgrav detect "$@" --out faults

# For tomorrow's file, go on from what was learnt, with no new warm-up:
#   fedgrav detect tomorrow.csv --model faults --out faults
