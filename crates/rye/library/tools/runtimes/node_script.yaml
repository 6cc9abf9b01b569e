description: Executor for a JavaScript script that reads JSON on stdin and prints JSON.
tool_type: runtime
executor_id: primitives/subprocess
env_config:
  interpreter:
    var: RYE_NODE
    candidates: [node, nodejs]
    search_paths: [node_modules/.bin]
    locate: [-p, "JSON.stringify({program: process.execPath})"]
config:
  command: ${RYE_NODE}
  args: ["{tool_path}", --project-path, "{project_path}"]
  input_data: "{params_json}"
  project_links: [node_modules]
  rounds_numbers: true
