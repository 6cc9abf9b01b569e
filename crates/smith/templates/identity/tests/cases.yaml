- tool: check_token
  parameters:
    token: &token eyJhbGciOiJFZERTQSJ9.eyJzdWIiOiJqb2ItNyIsImV4cCI6NDEwMjQ0NDgwMH0.tCc36e5SsTN3CJl2-pRvlgV4gt4X9naUqb3aTy3r5zmZdOu2AP7-4LzeJbjCcPHyAonZIouCwoyreNpTkSkoBg
    key: &key {kty: OKP, crv: Ed25519, x: xYmaqFnYLYoiWGiG_5cKBeuClZTXw016nHQUaepdAs4}
  expect: {valid: true, claims: {sub: job-7}}
- name: signed by another key
  tool: check_token
  parameters:
    token: eyJhbGciOiJFZERTQSJ9.eyJzdWIiOiJqb2ItNyIsImV4cCI6NDEwMjQ0NDgwMH0.5nZgfUaW726iEKPBfjd6yxeo9UAhqrXQS538AdsgUMlV9u392n_AvFtv43Hk_rqPgrX9QzSBygSUT24ZPsU4BQ
    key: *key
  expect: {valid: false, reason: Signature verification failed}
- name: expired
  tool: check_token
  parameters:
    token: eyJhbGciOiJFZERTQSJ9.eyJleHAiOjF9.kvmqybSwaqn2yrNXDzY0I6aEnU13TG0RdT1gBkaBejOcUH8OHUNw84Ubsfz4bslLFuZRfCW46hOPqkRbqRYlCg
    key: *key
  expect: {valid: false, reason: Signature has expired}
- name: not signed
  tool: check_token
  parameters: {token: eyJhbGciOiJub25lIn0.eyJzdWIiOiJqb2ItNyIsImV4cCI6NDEwMjQ0NDgwMH0., key: *key}
  expect: {valid: false}
- name: from another issuer
  tool: check_token
  parameters: {token: *token, key: *key, issuer: us}
  expect: {valid: false}
- name: a shared secret is no public key
  tool: check_token
  parameters: {token: *token, key: {kty: oct, k: AAAA}}
  error: failed
