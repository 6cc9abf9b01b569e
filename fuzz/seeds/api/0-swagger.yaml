swagger: "2.0"
host: sheds.test
basePath: /v1
schemes: [https]
consumes: [application/x-www-form-urlencoded]
securityDefinitions: {a: {type: basic}, b: {type: oauth2, flow: application, tokenUrl: "https://sheds.test/t"}}
paths:
  /a: {post: {security: [{b: []}], parameters: [{name: n, in: formData, type: array, collectionFormat: pipes, items: {type: file}}]}}
  /b: {patch: {parameters: [{name: b, in: body, schema: {$ref: "#/definitions/B"}}]}}
definitions: {B: {properties: {n: {type: number, minimum: 0, exclusiveMinimum: true}}, additionalProperties: false}}
