description: Get a thread's state, result and cost, or a page of its transcript.
effects: read
input_schema:
  type: object
  additionalProperties: false
  required: [thread_id]
  properties:
    thread_id: {type: string}
    wait: {type: number, minimum: 0, maximum: 3600, description: Seconds to wait for it to end}
    transcript: {type: boolean, description: Give the transcript instead}
    offset: {type: integer, minimum: 0, description: The next_offset of the transcript's last page}
