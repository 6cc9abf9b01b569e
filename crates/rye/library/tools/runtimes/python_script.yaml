description: Executor for a Python script that reads JSON on stdin and prints JSON.
tool_type: runtime
executor_id: primitives/subprocess
env_config:
  interpreter:
    var: RYE_PYTHON
    candidates: [python3, python]
    search_paths: [.venv/bin, .venv/Scripts, venv/bin]
    locate:
      - -I
      - -c
      - |
        import json, os, site, sys
        print(json.dumps({
            "program": sys.executable,
            "read": [os.path.join(sys.base_prefix, "lib"), site.getusersitepackages()],
            "env": {"PYTHONUSERBASE": site.getuserbase()},
        }))
  env:
    PYTHONDONTWRITEBYTECODE: "1"
    PYTHONUTF8: "1"
config:
  command: ${RYE_PYTHON}
  args: ["{tool_path}", --project-path, "{project_path}"]
  input_data: "{params_json}"
