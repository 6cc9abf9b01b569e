/** Greet someone by name. */

export const CONFIG_SCHEMA = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

/**
 * Returns any JSON value. To write files, use the network or read a secret, export PERMISSIONS.
 * @param {{name: string}} params
 */
export function execute(params) {
  return { greeting: `Hello, ${params.name}` };
}
