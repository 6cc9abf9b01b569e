description: Extractor for TypeScript files, whose metadata is in exported constants.
tool_type: extractor
extensions: [ts, mts, cts]
syntax: typescript
comment: //
default_executor: runtimes/node
script_executor: runtimes/node_script
