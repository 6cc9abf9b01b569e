# A dry run checks a call and sends nothing, so these need no key and cost no money.
- tool: transcribe
  parameters: {file: {path: call.wav}, dry_run: true}
  expect: {parameters: {model: whisper-1}, permissions: {secrets: [SPEECH_API_KEY, SPEECH_BASE_URL]}}
- tool: transcribe
  parameters: {file: {path: call.wav}, language: English}
  error: invalid_parameters
