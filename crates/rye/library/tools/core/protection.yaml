description: List which bundled items are protected, which items shadow others, and which files are ignored for using a protected id.
effects: read
input_schema:
  type: object
  additionalProperties: false
  properties:
    item_id: {type: string, description: Report on this id only}
