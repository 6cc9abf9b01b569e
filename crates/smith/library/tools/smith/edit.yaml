description: List, read, write or delete the files of a draft extension in the Lab.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [extension]
  properties:
    extension: {type: string}
    path: {type: string, description: "Such as tools/count.py or tests/cases.yaml. Leave it out to list the files"}
    content: {type: string, description: The whole file to write}
    old: {type: string, minLength: 1, description: "Text to replace, which must occur once"}
    new: {type: string, description: What replaces it}
    action: {type: string, enum: [list, read, write, delete], description: "Needed only for delete"}
    offset: {type: integer, minimum: 0, default: 0}
