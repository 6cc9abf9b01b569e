openapi: 3.1.0
info: {title: Sheds, version: "1"}
servers: [{url: "https://{zone}.sheds.test/v1", variables: {zone: {default: a, enum: [a, b]}}}]
security: [{key: []}, {oauth: [read]}]
paths:
  /sheds/{id}:
    parameters: [{name: id, in: path, required: true, style: matrix, explode: true, schema: {type: integer}}]
    get:
      operationId: getShed
      parameters:
        - {name: f, in: query, style: deepObject, schema: {$ref: "#/components/schemas/Shed"}}
        - {name: X-Tag, in: header, content: {application/json: {schema: {type: [string, "null"], pattern: "^a+$"}}}}
        - {$ref: "#/components/parameters/c"}
    put:
      deprecated: true
      tags: [a]
      requestBody: {required: true, content: {multipart/form-data: {schema: {$ref: "#/components/schemas/Shed"}, encoding: {photo: {contentType: image/png}}}}}
components:
  parameters: {c: {name: c, in: cookie, schema: {enum: [1, 2.5], nullable: true, default: 1}}}
  schemas:
    Shed:
      allOf: [{required: [photo]}, {oneOf: [{type: object}, {not: {}}]}]
      properties: {photo: {type: string, format: binary}, id: {readOnly: true}, near: {type: array, items: {$ref: "#/components/schemas/Shed"}}}
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
    basic: {type: http, scheme: basic}
    oauth: {type: oauth2, flows: {clientCredentials: {tokenUrl: /token, scopes: {read: a}}}}
