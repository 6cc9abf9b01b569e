description: List, search or read the source code of a wrapped MCP server's installed package, or of a file or folder, in order to rewrite it.
effects: read
input_schema:
  type: object
  additionalProperties: false
  properties:
    extension: {type: string, description: An installed extension whose server came from npx or uvx}
    path: {type: string, description: "With extension, a path from its list. Without, any file or folder; outside the project a person must agree"}
    query: {type: string, minLength: 1, maxLength: 200, description: Find the lines that have all of these words}
    offset: {type: integer, minimum: 0, default: 0, description: The next_offset of the page before}
