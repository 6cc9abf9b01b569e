// Calls one exported function. RYE_ARGUMENTS lists its arguments: a name, `...name`, or a mapping's keys.
import process from "node:process";
import { pathToFileURL } from "node:url";

/** @param {Record<string, any>} params */
export async function execute(params) {
  const { RYE_MODULE = "", RYE_FUNCTION = "", RYE_ARGUMENTS = "[]" } = process.env;
  const module = await import(pathToFileURL(RYE_MODULE).href);
  /** @type {(string | string[])[]} */
  const names = JSON.parse(RYE_ARGUMENTS);
  const values = names.flatMap((name) => {
    if (Array.isArray(name)) return [Object.fromEntries(Object.entries(params).filter(([key]) => name.includes(key)))];
    return name.startsWith("...") ? (params[name.slice(3)] ?? []) : [params[name]];
  });
  const owner = RYE_FUNCTION in module ? module : module.default;
  return owner[RYE_FUNCTION](...values);
}
