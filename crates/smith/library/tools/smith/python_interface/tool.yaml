description: Read a Python file's functions, argparse options and imports without running it. Used by smith/inspect_interface, which is the tool to call.
effects: read
executor_id: runtimes/python
input_schema:
  type: object
  required: [source]
  properties:
    source: {type: string, description: The file's text}
config:
  args: ["{runtime_dir}/run.py", "{tool_dir}/interface.py", "{project_path}"]
  timeout: 20
