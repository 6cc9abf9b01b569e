- tool: read_text
  parameters: {path: sign.png}
  expect: {stdout: "Platform 42\n"}
- name: a file that is not there
  tool: read_text
  parameters: {path: absent.png}
  error: failed
- name: a path is never an option
  tool: read_text
  parameters: {path: --version}
  error: invalid_parameters
