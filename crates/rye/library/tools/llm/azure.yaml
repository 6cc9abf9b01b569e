description: The provider for threads on Azure OpenAI, whose model is a deployment's name. It makes one request to a model.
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
  url: ${AZURE_OPENAI_ENDPOINT}/openai/v1/chat/completions
  auth: {type: api_key, header: api-key, key: "${AZURE_OPENAI_API_KEY}"}
  key_variable: AZURE_OPENAI_API_KEY
  timeout: 600
  length_field: max_completion_tokens
  chosen: {rank: 3, by: [AZURE_OPENAI_API_KEY]}
