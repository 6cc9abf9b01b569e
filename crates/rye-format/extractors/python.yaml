description: Extractor for Python files, whose metadata is in top-level literals.
tool_type: extractor
extensions: [py]
syntax: python
comment: "#"
default_executor: runtimes/python
script_executor: runtimes/python_script
