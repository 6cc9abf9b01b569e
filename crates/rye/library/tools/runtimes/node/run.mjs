// Calls a tool's `execute`.
import process from "node:process";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [path, projectPath] = process.argv.splice(2);
// Standard output is kept for the result. What the tool prints goes to standard error.
const writeResult = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/** @type {(key: string, value: unknown) => unknown} */
const plain = (_, value) => {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return typeof value === "bigint" ? String(value) : value;
};

const tool = await import(pathToFileURL(path).href);
/** @type {(params: unknown, projectPath: string) => unknown} */
const execute = tool.execute ?? tool.default.execute ?? tool.default;
const result = await execute(JSON.parse(await text(process.stdin)), projectPath);
writeResult(JSON.stringify(result ?? null, plain), () => process.exit());
