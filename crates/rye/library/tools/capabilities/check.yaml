description: Check what an item is allowed to do and whether it still needs approval, without running it or asking anyone.
effects: read
input_schema:
  type: object
  additionalProperties: false
  required: [item_id]
  properties:
    item_id: {type: string}
    item_type: {type: string}
    permissions: {type: object, description: 'Also check whether it has these, such as {"network": ["example.com"]}'}
