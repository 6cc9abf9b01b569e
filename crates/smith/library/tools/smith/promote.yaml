description: Sign and install a verified draft extension, once a person has approved its diff and permissions. Its items are live at once.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [extension]
  properties:
    extension: {type: string}
    destination: {type: string, enum: [project, user], description: "Default: where it is installed, else the project"}
    digest: {type: string, description: Refuse unless the draft still has this digest}
