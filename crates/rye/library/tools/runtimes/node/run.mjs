// Calls a tool's `execute`.
import process from "node:process";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { exactJson } from "./exact.mjs";

const [path, projectPath] = process.argv.splice(2);
// Standard output is kept for the result. What the tool prints goes to standard error.
const writeResult = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

const json = exactJson();

const tool = await import(pathToFileURL(path).href);
/** @type {(params: unknown, projectPath: string) => unknown} */
const execute = tool.execute ?? tool.default.execute ?? tool.default;
const result = await execute(json.parse(await text(process.stdin)), projectPath);
writeResult(json.stringify(result ?? null, json.strictly), () => process.exit());
