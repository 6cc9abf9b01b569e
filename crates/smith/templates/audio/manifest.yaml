description: Speech to text, through an API of OpenAI's format
capabilities: [audio.transcription]
