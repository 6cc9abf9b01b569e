description: Executor for one function of a Python module, which gets the parameters as its arguments. RYE_MODULE and RYE_FUNCTION in the tool's env name them.
tool_type: runtime
executor_id: runtimes/python
config:
  args: ["{runtime_dir}/run.py", "{runtime_dir}/call.py", "{project_path}"]
