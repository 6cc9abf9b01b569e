description: The provider for threads on a vLLM server of your own. It makes one request to a model.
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
  url: ${VLLM_BASE_URL:-http://localhost:8000/v1}/chat/completions
  auth: {type: bearer, token: "${VLLM_API_KEY:-}"}
  url_variable: VLLM_BASE_URL
  timeout: 600
  length_field: max_tokens
  every_model: {input: 0, output: 0}
  chosen: {rank: 7, by: [VLLM_BASE_URL]}
