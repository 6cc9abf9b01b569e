rune_version: 1
description: TLS proxy
image: localhost/rye-tls-proxy:1
capabilities: [connectivity.tls]
command:
  - OPENSSL-LISTEN:8443,reuseaddr,fork,cert=/run/secrets/TLS_PEM,verify=0,openssl-min-proto-version=TLS1.2
  - TCP:host.containers.internal:8080
ports: [8443]
secret_files: [TLS_PEM]
health: [socat, -u, /dev/null, "OPENSSL:127.0.0.1:8443,verify=0"]
user: "65534:65534"
memory_mb: 128
