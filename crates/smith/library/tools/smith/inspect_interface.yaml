description: Report the functions, parameter schemas, dependencies and likely permissions of a script, an API description or another source, without running it.
effects: read
input_schema:
  type: object
  additionalProperties: false
  properties:
    target: {type: string, description: A path or a URL}
    command: {type: array, items: {type: string}, description: "An MCP server's command line, in place of target"}
    base_url: {type: string, description: For an API whose description has no server}
