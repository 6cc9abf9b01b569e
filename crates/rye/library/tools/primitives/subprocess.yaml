description: Executor that starts a program in the sandbox. Name it as a tool's executor_id, with command and args in its config.
tool_type: primitive
