description: Record calls of a wrapped MCP server's tools, twice, so that smith/verify can compare their rewrites in a draft with them. A tool with side effects needs a person's word.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [extension, calls]
  properties:
    extension: {type: string}
    calls:
      type: array
      minItems: 1
      maxItems: 50
      description: Made in order, from an empty home and project
      items:
        type: object
        additionalProperties: false
        required: [tool]
        properties: {tool: {type: string}, parameters: {type: object}}
    forget: {type: boolean, default: false, description: "Discard the earlier recordings, if a person agrees"}
