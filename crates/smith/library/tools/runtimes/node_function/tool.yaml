description: Executor for one exported function of a JavaScript module. RYE_MODULE, RYE_FUNCTION and RYE_ARGUMENTS in the tool's env name them and its arguments.
tool_type: runtime
executor_id: runtimes/node
config:
  args: ["{runtime_dir}/run.mjs", "{runtime_dir}/call.mjs", "{project_path}"]
