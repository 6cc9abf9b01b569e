description: Write, validate and sign a directive, tool or knowledge entry in one call. An invalid one is not written.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [item_type, item_id, content]
  properties:
    item_type: {type: string, description: "directive, tool or knowledge"}
    item_id: {type: string, description: "A path without an extension, such as text/count"}
    content: {type: string, description: The whole file}
    file_type: {type: string, description: "For a tool: py, js, sh or yaml"}
    destination: {type: string, enum: [project, user], default: project}
    overwrite: {type: boolean, default: false, description: Replace an item that exists}
