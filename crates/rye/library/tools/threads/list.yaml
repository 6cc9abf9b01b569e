description: List this project's threads with their states and costs, newest first.
effects: read
input_schema:
  type: object
  additionalProperties: false
  properties:
    state: {type: string, enum: [running, completed, failed, cancelled, interrupted, limit]}
    limit: {type: integer, minimum: 1, maximum: 1000, default: 50}
