description: Start a new extension in the Lab from a template, or a new version of an installed one. Nothing in the Lab can be found or run until it is promoted.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [name]
  properties:
    name: {type: string, description: "Letters, digits, _ and -. Its items get the ids name/…"}
    template: {type: string, description: "python, javascript, shell, http, directive; or an Archon: identity, vision, audio, secure_connectivity. Default: the installed version, else python"}
    description: {type: string}
    overwrite: {type: boolean, default: false, description: Replace a draft of this name}
