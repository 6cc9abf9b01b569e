openapi: 3.1.0
info:
  title: RYE registry
  version: "1"
  description: Signed directives, tools, knowledge and extensions. Without a token, only public items are seen.
security: [{token: []}]
paths:
  /health:
    get:
      operationId: health
      summary: Check that the registry and its database answer
      security: []
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/search:
    get:
      operationId: search
      summary: Search the registry's items, best first, or list the newest
      security: [{token: []}, {}]
      parameters:
        - {name: q, in: query, schema: {type: string, maxLength: 2000}, description: "Words, a sentence or an author"}
        - {name: type, in: query, schema: {$ref: "#/components/schemas/Type"}}
        - {name: owner, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 50, default: 20}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 0}}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [results, total, is_partial]
                properties:
                  results:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/Name"}]
                      required: [version, description, visibility, score]
                      properties:
                        version: {type: string}
                        description: {type: string}
                        visibility: {$ref: "#/components/schemas/Visibility"}
                        score: {type: number}
                  total: {type: integer}
                  is_partial: {type: boolean, description: Whether there may be more matches than total}
                  next_offset: {type: integer}
        default: {$ref: "#/components/responses/Refusal"}
  /api/v1/items/{owner}/{type}/{id}:
    parameters: [{$ref: "#/components/parameters/Owner"}, {$ref: "#/components/parameters/Type"}, {$ref: "#/components/parameters/Id"}]
    get:
      operationId: get_item
      summary: Get an item's description and versions
      security: [{token: []}, {}]
      responses: {"200": {$ref: "#/components/responses/Item"}, default: {$ref: "#/components/responses/Refusal"}}
    patch:
      operationId: set_visibility
      summary: Set who can see one of your items (scope publish)
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [visibility], properties: {visibility: {$ref: "#/components/schemas/Visibility"}}}
      responses: {"200": {$ref: "#/components/responses/Item"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/items/{owner}/{type}/{id}/{version}:
    parameters:
      - {$ref: "#/components/parameters/Owner"}
      - {$ref: "#/components/parameters/Type"}
      - {$ref: "#/components/parameters/Id"}
      - {name: version, in: path, required: true, schema: {type: string}, example: 1.0.0, description: "A semantic version or, to get one, latest"}
    get:
      operationId: get_release
      summary: Download one version of an item, with its signature
      description: One that needs an item which the caller may not see is refused with 403.
      security: [{token: []}, {}]
      responses:
        "200":
          description: The release
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Name"}, {$ref: "#/components/schemas/Version"}, {$ref: "#/components/schemas/Archive"}]
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: publish
      summary: Publish a new version in your namespace (scope publish)
      description: A version that exists is refused with 409, and an invalid item, signature or list of requirements with 422.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Archive"}]
              properties: {visibility: {$ref: "#/components/schemas/Visibility"}}
      responses: {"201": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
    patch:
      operationId: yank
      summary: Yank a version of your item, or offer it again (scope publish)
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [yanked], properties: {yanked: {type: boolean}}}
      responses: {"200": {$ref: "#/components/responses/Item"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/me:
    get:
      operationId: whoami
      summary: Get the token's account and scopes
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/accounts/{owner}/keys:
    get:
      operationId: list_keys
      summary: List an author's public keys
      parameters: [{$ref: "#/components/parameters/Owner"}]
      responses: {"200": {$ref: "#/components/responses/Keys"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/keys:
    post:
      operationId: add_key
      summary: Add a public key to your account (scope account)
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [key], properties: {key: {$ref: "#/components/schemas/Key"}}}
      responses: {"200": {$ref: "#/components/responses/Keys"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/keys/{key}:
    patch:
      operationId: end_key
      summary: Retire or revoke one of your keys, for good (scope account)
      parameters: [{name: key, in: path, required: true, schema: {type: string}, description: Its id}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [state], properties: {state: {type: string, enum: [retired, revoked]}}}
      responses: {"200": {$ref: "#/components/responses/Keys"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/tokens:
    get:
      operationId: list_tokens
      summary: List your tokens with their labels, last uses and ends, and without their values (scope account)
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
    post:
      operationId: create_token
      summary: Make a token with no more scopes than this one (scope account)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [scopes]
              properties:
                scopes: {type: array, minItems: 1, items: {type: string, enum: [read, publish, account]}}
                label: {type: string, maxLength: 100}
                days: {type: integer, minimum: 1, maximum: 3650, description: "How long it lasts. At most, and by default, as long as this token"}
      responses: {"201": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/tokens/{token}:
    delete:
      operationId: revoke_token
      summary: Revoke this token, or another of yours (scope account)
      parameters: [{name: token, in: path, required: true, schema: {type: string}, description: "Its id, or the word for this one: current"}]
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/oauth/device_authorization:
    post:
      operationId: start_login
      summary: Start a device login (RFC 8628)
      security: []
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [client_id], properties: {client_id: {type: string}, scope: {type: string}, label: {type: string}}}
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
  /api/v1/oauth/token:
    post:
      operationId: finish_login
      summary: Exchange an approved device code for a token (RFC 8628)
      security: []
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [grant_type, device_code]
              properties:
                grant_type: {type: string, enum: ["urn:ietf:params:oauth:grant-type:device_code"]}
                device_code: {type: string}
                client_id: {type: string}
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Refusal"}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    Owner: {name: owner, in: path, required: true, schema: {type: string}, example: team}
    Type: {name: type, in: path, required: true, schema: {$ref: "#/components/schemas/Type"}, example: tool}
    Id: {name: id, in: path, required: true, schema: {type: string}, example: "text:count", description: "With : or %2F for each /"}
  schemas:
    Type: {type: string, enum: [directive, tool, knowledge, extension]}
    Visibility: {type: string, enum: [private, internal, public]}
    Key: {type: string, pattern: "^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$", description: An Ed25519 public key in base64}
    KeyState: {type: string, enum: [active, retired, revoked]}
    Name:
      type: object
      required: [owner, type, id]
      properties: {owner: {type: string}, type: {$ref: "#/components/schemas/Type"}, id: {type: string}}
    Version:
      type: object
      required: [version, digest, key, signature, published, yanked, key_state]
      properties:
        version: {type: string}
        digest: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        signature: {type: string}
        published: {type: string, format: date-time}
        yanked: {type: boolean}
        key_state: {$ref: "#/components/schemas/KeyState"}
    Archive:
      type: object
      required: [archive, digest, key, signature]
      properties:
        archive: {type: string, contentEncoding: base64, description: A tar file of at most 16 MiB}
        digest: {type: string, description: "Its SHA-256, in hexadecimal digits"}
        key: {$ref: "#/components/schemas/Key"}
        signature: {type: string, description: "In base64, over rye-release:v1, owner, type, id, version and digest, joined by LF"}
  responses:
    Object:
      description: Done
      content: {application/json: {schema: {type: object}}}
    Item:
      description: The item
      content:
        application/json:
          schema:
            allOf: [{$ref: "#/components/schemas/Name"}]
            required: [description, visibility, latest, versions]
            properties:
              description: {type: string}
              visibility: {$ref: "#/components/schemas/Visibility"}
              latest: {type: [string, "null"]}
              versions: {type: array, items: {$ref: "#/components/schemas/Version"}}
    Keys:
      description: The account's keys
      content:
        application/json:
          schema:
            type: object
            required: [keys]
            properties:
              keys:
                type: array
                items:
                  type: object
                  required: [id, key, state]
                  properties: {id: {type: string}, key: {$ref: "#/components/schemas/Key"}, state: {$ref: "#/components/schemas/KeyState"}}
    Refusal:
      description: A refusal. With 429, Retry-After says when to try again
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}, hint: {type: string}}}
