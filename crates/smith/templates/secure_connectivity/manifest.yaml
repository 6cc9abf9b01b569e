description: A TLS proxy in front of a plain service
capabilities: [connectivity.tls]
