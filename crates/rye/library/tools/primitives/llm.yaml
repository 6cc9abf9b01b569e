description: The primitive behind the providers for threads. It is an executor, not a tool to call; the help topic threads has its configuration.

config: {takes_redacted_text: true}
