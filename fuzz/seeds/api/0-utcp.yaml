utcp_version: 1.0.1
allowed_communication_protocols: [http, cli, sse, text]
tools:
  - name: get
    inputs: {properties: {id: {type: string}, h: {}}}
    tool_call_template: {call_template_type: http, url: "https://sheds.test/{id}", http_method: POST, body_field: b, header_fields: [h], auth: {auth_type: api_key, api_key: "Bearer ${KEY}", var_name: A, location: query}}
  - name: count
    inputs: {properties: {f: {type: string}}}
    tool_call_template: {call_template_type: cli, env_vars: {A: $B}, commands: [{command: "wc 'UTCP_ARG_f_UTCP_END'"}, {command: echo $CMD_0_OUTPUT, append_to_final_output: true}]}
  - {name: watch, tool_call_template: {call_template_type: sse, url: "https://sheds.test/e", event_type: a}}
