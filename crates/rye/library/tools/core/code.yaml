description: "Code Mode: run a JavaScript or TypeScript function body that calls many library tools, loops, filters and joins, and get back only its result and logs. In it: call(id, params), callAll([[id, params], …]), search(query), folder.tool(params)."
executor_id: primitives/code
input_schema:
  type: object
  additionalProperties: false
  properties:
    code: {type: string, maxLength: 1000000, description: "The body of a function. `await` is optional"}
    timeout: {type: number, exclusiveMinimum: 0, maximum: 3600, default: 30, description: Seconds}
    params: {type: object, description: "What the script finds as `params`"}
    signatures: {type: array, maxItems: 100, items: {type: string}, description: "Ids of tools, to get their TypeScript signatures"}
    save:
      type: object
      description: If the script works, keep it as a library tool
      additionalProperties: false
      required: [item_id, description]
      properties:
        item_id: {type: string}
        description: {type: string}
        input_schema: {type: object, description: "Of `params`. Default: from those given"}
        tools: {type: array, items: {type: string}, description: "The ids that it may call; * matches many. Default: those that it called"}
        destination: {type: string, enum: [project, user]}
        overwrite: {type: boolean}
