description: The provider for threads on Ollama. It makes one request to a model.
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
  wire: ollama
  url: ${OLLAMA_HOST:-http://localhost:11434}/api/chat
  auth: {type: bearer, token: "${OLLAMA_API_KEY:-}"}
  url_variable: OLLAMA_HOST
  default_port: 11434
  timeout: 600
  every_model: {input: 0, output: 0, context: 32768}
  chosen: {rank: 8, by: [OLLAMA_HOST]}
