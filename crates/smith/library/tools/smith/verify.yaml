description: Validate a draft extension's items, and run its tests and linters in the sandbox. Each failure has its file, cause and remedy.
input_schema:
  type: object
  additionalProperties: false
  required: [extension]
  properties:
    extension: {type: string}
