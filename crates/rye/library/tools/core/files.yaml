description: List, read or search (grep) the project's files. Files that git ignores are not listed, and secret files such as .env cannot be read.
effects: read
config: {takes_redacted_text: true}
input_schema:
  type: object
  additionalProperties: false
  properties:
    action: {type: string, enum: [list, read, search], description: "By default, what the other parameters imply"}
    path: {type: string, default: ., description: A file or folder of the project}
    pattern: {type: string, description: A regular expression to search for}
    glob: {type: string, maxLength: 500, description: "Only files that match, such as *.py"}
    depth: {type: integer, minimum: 1, description: How many folders deep to go}
    offset: {type: integer, minimum: 0, default: 0, description: The next_offset of the page before}
