description: The provider for threads on DeepSeek. It makes one request to a model.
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
  wire: openai
  url: ${DEEPSEEK_BASE_URL:-https://api.deepseek.com}/chat/completions
  auth: {type: bearer, token: "${DEEPSEEK_API_KEY:-}"}
  key_variable: DEEPSEEK_API_KEY
  url_variable: DEEPSEEK_BASE_URL
  timeout: 600
  length_field: max_tokens
  chosen: {rank: 5, by: [DEEPSEEK_API_KEY]}
  tiers: {fast: deepseek-flash, default: deepseek-v4-pro}
