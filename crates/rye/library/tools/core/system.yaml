description: Show this server's version, platform, project path, spaces with their item counts, sandbox level and public key.
effects: read
