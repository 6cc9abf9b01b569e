description: Retrieve the best passages of knowledge for a question. Also shows the search index's status, reindexes, and forgets what search has learned.
input_schema:
  type: object
  additionalProperties: false
  properties:
    query: {type: string, description: The question}
    max_characters: {type: integer, minimum: 200, maximum: 20000, default: 4000, description: The budget for all passages together}
    action: {type: string, enum: [query, status, reindex, forget], description: "By default, query if there is one, else status"}
    rebuild: {type: boolean, default: false, description: "With reindex: read every item again"}
  if: {properties: {action: {const: query}}, required: [action]}
  then: {required: [query]}
