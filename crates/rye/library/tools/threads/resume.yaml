description: Go on with a thread that was interrupted, failed or was cancelled. No finished call is repeated.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [thread_id]
  properties:
    thread_id: {type: string}
    wait: {type: boolean, default: true}
