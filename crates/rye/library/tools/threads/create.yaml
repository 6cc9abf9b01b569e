description: Run a directive in a thread, a model loop of its own with a fresh context, within the permissions and budget that the directive declares. Use it to delegate a job to a subagent.
effects: write
config: {takes_redacted_text: true}
input_schema:
  type: object
  additionalProperties: false
  required: [directive]
  properties:
    directive: {type: string, description: Its id}
    inputs: {type: object}
    provider: {type: string, description: "llm/openai or llm/anthropic. Default: by the settings"}
    model: {type: string, maxLength: 200, description: "Default: by the directive's tier"}
    wait: {type: boolean, default: true, description: "false returns at once; follow it with threads/get"}
