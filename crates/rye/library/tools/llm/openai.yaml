description: The provider for threads that speaks to OpenAI, or Chat Completions to any address, such as llama.cpp's. It makes one request to a model.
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
  url: ${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions
  auth: {type: bearer, token: "${OPENAI_API_KEY:-}"}
  key_variable: OPENAI_API_KEY
  url_variable: OPENAI_BASE_URL
  timeout: 600
  variants:
    # OpenAI's newer models keep their reasoning, and some take tools, only on this route.
    - unless_set: OPENAI_BASE_URL
      use: {wire: responses, url: "${OPENAI_BASE_URL:-https://api.openai.com/v1}/responses"}
  chosen: {rank: 2, by: [OPENAI_API_KEY, OPENAI_BASE_URL]}
  tiers: {fast: gpt-5.4-mini, default: gpt-5.4}
