description: Executor for a saved Code Mode script. Name it as a JavaScript tool's executor_id, and list the tools that it may call under permissions.calls.
tool_type: primitive
