description: Give a draft extension a service - a hardened, rootless Podman Quadlet container unit from an image, in a coven (a systemd target). Promotion installs it.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [extension, image]
  properties:
    extension: {type: string}
    image: {type: string, description: "With its registry, such as registry.example.com/team/app:1.2"}
    capabilities: {type: array, maxItems: 32, items: {type: string}, description: "Tags for what it provides, such as vision.ocr"}
    coven: {type: string, description: "Default: the first word of the first tag, else the extension's name"}
    name: {type: string, default: main, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$", description: Tells an extension's services apart}
    description: {type: string}
    command: {type: array, items: {type: string}, description: Arguments for the image's entry point}
    env: {type: object, additionalProperties: {type: string}}
    ports: {type: array, items: {type: [string, integer]}, description: "PORT or PORT:CONTAINER_PORT, on 127.0.0.1"}
    volumes: {type: array, items: {type: string}, description: "NAME:/target, or /host/path:/target, which is read-only without :rw"}
    devices: {type: array, items: {type: string}, description: "gpu, a path in /dev, or a CDI name"}
    secrets: {type: array, items: {type: string}, description: "Names, given as variables. The person stores the values"}
    secret_files: {type: array, items: {type: string}, description: "Names, given as /run/secrets/NAME"}
    health: {type: array, items: {type: string}, description: A command in the container that succeeds while it is well}
    user: {type: string, description: "UID or UID:GID in the container"}
    network: {type: boolean, description: Needed only for a service with no ports}
    writable: {type: boolean, description: Let it write to its image's files}
    memory_mb: {type: integer, minimum: 16, maximum: 16777216}
