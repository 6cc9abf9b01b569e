- tool: greet
  parameters: {name: world}
  expect: {stdout: "Hello, world"}
- tool: greet
  error: invalid_parameters
