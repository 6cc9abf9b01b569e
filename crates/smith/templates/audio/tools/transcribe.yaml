description: Transcribe speech in an audio file to text. It sends the file to OpenAI, or to the service at SPEECH_BASE_URL.
effects: read
executor_id: primitives/http_client
input_schema:
  type: object
  additionalProperties: false
  required: [file]
  properties:
    file:
      type: object
      description: "A recording in the project, as {path: notes/call.mp3}"
      additionalProperties: false
      required: [path]
      properties: {path: {type: string}}
    model: {type: string, default: whisper-1}
    language: {type: string, pattern: "^[a-z]{2}$", description: "Such as en. Default: detected"}
config:
  method: POST
  url: ${SPEECH_BASE_URL:-https://api.openai.com/v1}/audio/transcriptions
  # The secret is only named here. The person stores it, and it reaches this origin alone.
  auth: {type: bearer, token: "${SPEECH_API_KEY}"}
  content_type: multipart/form-data
  parameters: [{name: file, in: field, file: true}]
  rest: field
  timeout: 300
