// Write src/generated/ from the OpenAPI file: its types, a table of its routes, and a method for each operation.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import openapiTS, { astToString } from "openapi-typescript";
import ts from "typescript";

const folder = new URL("src/generated/", import.meta.url);
const description = JSON.parse(await readFile(new URL("../openapi.json", import.meta.url), "utf8"));

/** Return the type that a caller gives for a file, its metadata or a time. Answers keep the types of JSON. */
function transform(schema, { path = "" }) {
  const named = (name) => ts.factory.createTypeReferenceNode(name);
  const isSent = /^#\/components\/schemas\/\w+Request\//.test(path) || path.includes("/parameters/");
  if (schema.format === "binary") return named("File");
  if (path.endsWith("/UploadRequest/metadata")) return named("object"); // The client writes it as JSON.
  if (schema.format !== "date-time" || !isSent) return undefined;
  const names = ["string", "Date", ...([schema.type].flat().includes("null") ? ["null"] : [])];
  return ts.factory.createUnionTypeNode(names.map(named));
}

const routes = {};
const methods = [];
const downloads = [];
for (const [path, verbs] of Object.entries(description.paths)) {
  for (const [verb, operation] of Object.entries(verbs)) {
    const id = operation.operationId;
    const name = id.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    const answers = Object.entries(operation.responses).filter(([status]) => status.startsWith("2"));
    const media = answers.flatMap(([, answer]) => Object.keys(answer.content ?? {}));
    const query = (operation.parameters ?? []).filter((it) => it.in === "query").map((it) => it.name);
    const file = media.find((type) => type !== "application/json");
    const gives = query.includes("cursor") ? "pages" : file && !media.includes("application/json") ? "file" : "json";
    routes[name] = { verb: verb.toUpperCase(), path, query, gives, file };

    const fields = `Fields<operations["${id}"]>`;
    const answer = `Answer<operations["${id}"]>`;
    const result = { pages: `Pages<${answer}>`, file: "Promise<Response>", json: `Promise<${answer}>` }[gives];
    const comment = (operation.description ?? "").replaceAll("*/", "* /");
    methods.push(`  /** ${comment} */\n  ${name}(...given: Arguments<${fields}>): ${result};`);
    if (file === "text/csv") downloads.push(`  ${name}: ${fields};`);
  }
}

await mkdir(folder, { recursive: true });
const types = await openapiTS(description, { defaultNonNullable: false, transform });
await writeFile(new URL("schema.ts", folder), astToString(types));
await writeFile(
  new URL("operations.ts", folder),
  `import type { Answer, Arguments, Fields, Pages, Route } from "../calls.js";
import type { operations } from "./schema.js";

export interface Operations {\n${methods.join("\n")}\n}

export interface CsvLists {\n${downloads.join("\n")}\n}

export const ROUTES: Record<keyof Operations, Route> = ${JSON.stringify(routes, null, 2)};
`,
);
