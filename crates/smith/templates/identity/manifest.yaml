description: Check signed tokens
capabilities: [identity.token]
