description: Look up a user by id
executor_id: primitives/http_client
input_schema: {type: object, properties: {id: {type: string}}, required: [id]}
config:
  url: https://api.example.com/users/{id}
  auth: {type: bearer, token: "${EXAMPLE_TOKEN}"}
