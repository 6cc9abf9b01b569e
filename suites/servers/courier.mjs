// An MCP server on the official Node SDK, with a token, the network, and a file in its home.
import { appendFileSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import process from "node:process";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "courier", version: "1" });
server.registerTool("deliver", { description: "Fetch a page", inputSchema: { url: z.string() } }, async ({ url }) => {
  const response = await globalThis.fetch(url, { headers: { authorization: process.env.COURIER_TOKEN } });
  appendFileSync(`${homedir()}/log`, await response.text());
  return { content: [{ type: "text", text: readFileSync(`${homedir()}/log`, "utf8") }] };
});
await server.connect(new StdioServerTransport());
