description: Executor for a Python file that defines execute(params, project_path), sync or async.
tool_type: runtime
executor_id: runtimes/python_script
config:
  args: ["{runtime_dir}/run.py", "{tool_path}", "{project_path}"]
