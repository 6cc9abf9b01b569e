description: The provider for threads on Google's Gemini. It makes one request to a model.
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
  url: ${GEMINI_BASE_URL:-https://generativelanguage.googleapis.com/v1beta/openai}/chat/completions
  auth: {type: bearer, token: "${GEMINI_API_KEY:-}"}
  key_variable: GEMINI_API_KEY
  url_variable: GEMINI_BASE_URL
  timeout: 600
  length_field: max_tokens
  chosen: {rank: 4, by: [GEMINI_API_KEY]}
  tiers: {fast: gemini-3.5-flash-lite, default: gemini-3.8-flash}
