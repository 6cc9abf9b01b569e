description: Extractor for JavaScript files, whose metadata is in exported constants.
tool_type: extractor
extensions: [js, mjs, cjs]
syntax: javascript
comment: //
default_executor: runtimes/node
script_executor: runtimes/node_script
