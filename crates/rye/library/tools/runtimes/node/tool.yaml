description: Executor for a JavaScript file that exports execute(params, projectPath), sync or async.
tool_type: runtime
executor_id: runtimes/node_script
config:
  args: ["{runtime_dir}/run.mjs", "{tool_path}", "{project_path}"]
  rounds_numbers: false
