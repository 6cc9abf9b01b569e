description: The provider for threads that speaks Anthropic's Messages API. It makes one request to a model.
effects: write
executor_id: primitives/llm
input_schema:
  type: object
  required: [model, messages]
  properties:
    model: {type: string}
    system: {type: string}
    messages: {type: array, description: "Each as {role: user or assistant, text}"}
    tools: {type: array}
    max_tokens: {type: integer, minimum: 1, default: 4096}
config:
  wire: anthropic
  url: ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/v1/messages
  auth: {type: api_key, header: x-api-key, key: "${ANTHROPIC_API_KEY:-}"}
  headers: {anthropic-version: "2023-06-01"}
  key_variable: ANTHROPIC_API_KEY
  url_variable: ANTHROPIC_BASE_URL
  timeout: 600
  variants:
    - if_set: ANTHROPIC_AUTH_TOKEN
      use: {auth: {type: bearer, token: "${ANTHROPIC_AUTH_TOKEN}"}, key_variable: ANTHROPIC_AUTH_TOKEN}
  # A client's own login often comes with ANTHROPIC_BASE_URL, so that alone does not choose it.
  chosen: {rank: 1, by: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN]}
  tiers: {fast: claude-haiku-4-5, default: claude-sonnet-4-6}
