description: Executor that calls one tool of another MCP server. Name it as a tool's executor_id, with tool_name and either command and args or url in its config.
tool_type: primitive
