description: Read the audit log of executions, refusals, signings and approvals, newest first.
effects: read
input_schema:
  type: object
  additionalProperties: false
  properties:
    limit: {type: integer, minimum: 1, maximum: 10000, default: 50}
    item_id: {type: string, maxLength: 512, description: Only this id; * matches anything}
    action: {type: string, maxLength: 50, description: "Only execute, dry_run, sign, save or *approval"}
    outcome: {type: string, maxLength: 50, description: "Only success, an error code, approved, declined or revoked"}
    all_projects: {type: boolean, default: false}
