description: Lay out the .ai/ folder of a project, with an AGENTS.md dispatch table. What is there is kept.
effects: write
input_schema:
  type: object
  additionalProperties: false
  properties:
    dispatch:
      type: array
      maxItems: 50
      default: []
      description: Rows to add to the dispatch table
      items:
        type: object
        required: [when, item_id]
        properties:
          when: {type: string, maxLength: 200, description: "The request, such as: deploy to staging"}
          item_id: {type: string, description: The item to execute for it}
