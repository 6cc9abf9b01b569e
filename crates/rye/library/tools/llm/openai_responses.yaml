description: The provider for threads that speaks OpenAI's Responses API, to any address. It makes one request to a model.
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
  wire: responses
  url: ${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses
  auth: {type: bearer, token: "${OPENAI_API_KEY:-}"}
  key_variable: OPENAI_API_KEY
  url_variable: OPENAI_BASE_URL
  timeout: 600
  tiers: {fast: gpt-5.4-mini, default: gpt-5.4}
