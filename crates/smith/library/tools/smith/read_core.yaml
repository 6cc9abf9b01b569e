description: List, search or read this product's own interfaces as installed - the item formats, runtimes, extension templates and Archons, and the source of the extension API.
effects: read
input_schema:
  type: object
  additionalProperties: false
  properties:
    path: {type: string, description: "A file to read, or a folder to list or search: knowledge, templates, tools/runtimes, api"}
    query: {type: string, minLength: 1, maxLength: 200, description: Find the lines that have all of these words}
    offset: {type: integer, minimum: 0, default: 0, description: The next_offset of the page before}
