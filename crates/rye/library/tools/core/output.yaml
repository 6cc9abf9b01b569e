description: Read the rest of a result that was truncated, page by page.
effects: read
input_schema:
  type: object
  additionalProperties: false
  required: [output_id]
  properties:
    output_id: {type: string, description: From the truncated result}
    offset: {type: integer, minimum: 0, default: 0, description: The next_offset of the page before}
