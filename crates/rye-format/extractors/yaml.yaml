description: Extractor for YAML files.
tool_type: extractor
extensions: [yaml, yml]
syntax: yaml
comment: "#"
