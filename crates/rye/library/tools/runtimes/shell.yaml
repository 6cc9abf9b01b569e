description: Executor for a shell script, which gets its parameters as JSON on stdin and as RYE_PARAM_ variables.
tool_type: runtime
executor_id: primitives/subprocess
env_config:
  interpreter:
    var: RYE_SHELL
    candidates: [bash, sh]
    search_paths: []
config:
  command: ${RYE_SHELL}
  args: ["{tool_path}"]
  input_data: "{params_json}"
