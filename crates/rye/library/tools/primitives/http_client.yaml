description: Executor that makes one HTTP request. Name it as a tool's executor_id, with url, method, headers, body and auth in its config.
tool_type: primitive
