description: Show, enable, disable or clear the local usage statistics (runs, failures and durations for each item). They are off until enabled, and never leave this machine.
input_schema:
  type: object
  additionalProperties: false
  properties:
    action: {type: string, enum: [status, enable, disable, clear], default: status}
