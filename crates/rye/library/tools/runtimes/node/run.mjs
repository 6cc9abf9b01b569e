// Calls a tool's `execute`.
import process from "node:process";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [path, projectPath] = process.argv.splice(2);
// Standard output is kept for the result. What the tool prints goes to standard error.
const writeResult = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

const tool = await import(pathToFileURL(path).href);
/** @type {(params: unknown, projectPath: string) => unknown} */
const execute = tool.execute ?? tool.default.execute;
const result = await execute(JSON.parse(await text(process.stdin)), projectPath);
writeResult(JSON.stringify(result ?? null), () => process.exit());
