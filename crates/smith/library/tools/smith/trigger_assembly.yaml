description: Build a draft extension's bundle, and give its digest. The same files always give the same digest.
input_schema:
  type: object
  additionalProperties: false
  required: [extension]
  properties:
    extension: {type: string}
