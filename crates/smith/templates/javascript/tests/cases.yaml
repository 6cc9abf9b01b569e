- tool: greet
  parameters: {name: world}
  expect: {greeting: "Hello, world"}
- tool: greet
  error: invalid_parameters
