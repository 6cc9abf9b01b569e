description: Extractor for shell scripts, whose metadata is in a comment header.
tool_type: extractor
extensions: [sh, bash]
comment: "#"
default_executor: runtimes/shell
