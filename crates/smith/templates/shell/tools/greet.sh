#!/bin/bash
# ---
# description: Greet someone by name
# input_schema: {type: object, properties: {name: {type: string}}, required: [name]}
# ---
printf 'Hello, %s' "${RYE_PARAM_name:?}"
