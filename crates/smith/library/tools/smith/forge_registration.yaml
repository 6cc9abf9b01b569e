description: Write a draft extension's manifest, with its items, permissions, capability tags and version. Do it after adding or removing items.
effects: write
input_schema:
  type: object
  additionalProperties: false
  required: [extension]
  properties:
    extension: {type: string}
    version: {type: string, description: Such as 1.2.0}
    description: {type: string}
    capabilities: {type: array, maxItems: 32, items: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}$"}, description: Tags for what it provides}
