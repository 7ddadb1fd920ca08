// Lists the tools and makes some calls with the official TypeScript client, of the major version given. Prints JSON.
import { readFileSync } from "node:fs";

const modules =
  process.argv[2] === "1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio"];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...loaded);

const visits = [];
for (const { target, calls } of JSON.parse(readFileSync(0, "utf8"))) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(
    target.url ? new StreamableHTTPClientTransport(new URL(target.url)) : new StdioClientTransport(target),
  );
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [];
  for (const [name, args] of calls) results.push(await client.callTool({ name, arguments: args }));
  await client.close();
  visits.push({ tools, results });
}
console.log(JSON.stringify(visits));
