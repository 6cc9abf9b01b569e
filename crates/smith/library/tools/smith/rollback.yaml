description: Restore an installed extension's previous version, or remove it if it has none.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [extension]
  properties:
    extension: {type: string}
    source: {type: string, enum: [project, user]}
