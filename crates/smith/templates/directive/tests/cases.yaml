- tool: summarize
  parameters: {file: a.txt}
  expect: {process: [{action: Summarize a.txt in three lines.}]}
