description: Share items and extensions through the team's registry. The actions are login, logout, whoami, search, show, publish, pull, sync (and update), yank, set_visibility and keys.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [action]
  properties:
    action: {type: string, enum: [login, logout, whoami, search, show, publish, pull, sync, yank, set_visibility, keys]}
    item_id: {type: string, maxLength: 600, description: "To publish, its id here; to pull, owner/id"}
    item_type: {type: string, enum: [directive, tool, knowledge, extension]}
    version: {type: string, maxLength: 64}
    visibility: {type: string, enum: [private, internal, public], description: "Default: as it was, or private"}
    query: {type: string, maxLength: 500}
    owner: {type: string, maxLength: 64, description: For search and keys}
    limit: {type: integer, minimum: 1, default: 10}
    offset: {type: integer, minimum: 0, default: 0}
    file: {type: string, description: "For show: another of its files"}
    destination: {type: string, enum: [project, user], description: For pull and sync}
    overwrite: {type: boolean, description: "For pull: replace an edited item, or one of another origin"}
    accept_key: {type: string, description: "For pull: ask the person to accept this changed key"}
    update: {type: boolean, description: "For sync: move to the newest versions"}
    undo: {type: boolean, description: For yank}
    wait: {type: integer, minimum: 0, maximum: 300, default: 20, description: "For login: seconds to wait for the person"}
    add: {type: boolean, description: "For keys: add this machine's"}
    retire: {type: string, maxLength: 100, description: "For keys: one that is to sign nothing more"}
    revoke: {type: string, maxLength: 100, description: "For keys: one whose releases are all to be refused"}
