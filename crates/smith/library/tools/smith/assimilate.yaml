description: Import a script, an MCP server, an OpenAPI or Swagger description, a UTCP manual, a client's settings file or a folder of Agent Skills as a draft extension with library tools. Give only the name of an installed one to refresh it.
effects: write
input_schema:
  type: object
  additionalProperties: false
  properties:
    source: {type: string, description: A path or a URL}
    command: {type: array, items: {type: string}, description: "An MCP server's command line, in place of source"}
    name: {type: string, description: "The extension's name. Default: from the source"}
    base_url: {type: string, description: Where an API's requests go}
    secrets: {type: array, items: {type: string}, description: "Names of secrets that it needs. The person stores the values"}
    env: {type: object, additionalProperties: {type: string}}
    headers: {type: object, additionalProperties: {type: string}, description: "For HTTP. ${NAME} stands for a secret"}
    allow_hosts: {type: array, items: {type: string}, description: "Hosts that a script or a server may reach, or *"}
    read: {type: array, items: {type: string}, description: Paths that it may read}
    write: {type: array, items: {type: string}, description: Paths that it may write}
    unconfined: {type: boolean}
    oauth_client_id: {type: string}
