/** Greet someone by name. */

export const CONFIG_SCHEMA = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

/**
 * Returns any JSON value. To use the network, a secret or other files, export PERMISSIONS.
 * @param {{name: string}} params
 */
export function execute(params) {
  return { greeting: `Hello, ${params.name}` };
}
