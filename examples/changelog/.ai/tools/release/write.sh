#!/bin/sh
# ---
# description: Write a release's notes to releases/VERSION.md
# effects: write
# permissions: {write: [releases]}
# input_schema:
#   type: object
#   required: [version, notes]
#   properties:
#     version: {type: string, pattern: '^\d+\.\d+\.\d+$'}
#     notes: {type: string}
# ---
set -eC
file="releases/${RYE_PARAM_version:?}.md"
printf '# %s\n\n%s' "$RYE_PARAM_version" "${RYE_PARAM_notes:?}" >"$file"
echo "{\"path\": \"$file\"}"
