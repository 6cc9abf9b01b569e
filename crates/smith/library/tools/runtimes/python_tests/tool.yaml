description: Executor with which smith/verify runs a Python test file, with its test functions and unittest cases.
tool_type: runtime
executor_id: runtimes/python_script
