description: Cancel a thread and the threads below it, whichever server runs them.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [thread_id]
  properties:
    thread_id: {type: string}
