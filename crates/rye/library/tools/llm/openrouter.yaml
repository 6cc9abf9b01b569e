description: The provider for threads on OpenRouter. It makes one request to a model.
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
  url: ${OPENROUTER_BASE_URL:-https://openrouter.ai/api/v1}/chat/completions
  auth: {type: bearer, token: "${OPENROUTER_API_KEY:-}"}
  key_variable: OPENROUTER_API_KEY
  url_variable: OPENROUTER_BASE_URL
  timeout: 600
  length_field: max_tokens
  reports_cost: true
  # Anthropic's models cache a prompt only when they are asked to.
  extra_body: {cache_control: {type: ephemeral}}
  chosen: {rank: 6, by: [OPENROUTER_API_KEY]}
  tiers: {fast: anthropic/claude-haiku-4.5, default: anthropic/claude-sonnet-4.6}
