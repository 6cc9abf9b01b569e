description: Executor for a Python script that takes its parameters as --key value flags, as with argparse.
tool_type: runtime
executor_id: runtimes/python_script
config:
  args: ["{tool_path}", "{params_flags}", --project-path, "{project_path}"]
  input_data: ""
