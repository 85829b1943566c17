// Enrolls, identifies and pages through a client that is generated from /openapi.json, with no casts.
import { readFile } from "node:fs/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.d.ts";

const [baseUrl, key, collection, probePath, ...enrollmentPaths] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
const path = { collection };

for (const [index, photoPath] of enrollmentPaths.entries()) {
  const image = await readFile(photoPath, "base64");
  const { error } = await client.POST("/v1/collections/{collection}/enroll", {
    params: { path },
    body: { image, person: `e-${index}`, metadata: { floor: index }, box: { x: 0, y: 10, width: 92, height: 100 } },
  });
  if (error) throw new Error(error.detail);
}

const { data: identification } = await client.POST("/v1/collections/{collection}/identify", {
  params: { path },
  body: { image: await readFile(probePath, "base64"), top_k: 1 },
});
const face = identification?.faces[0];
// @ts-expect-error `reason` is an enumeration.
face?.reason === "blurry";

const people: string[] = [];
let cursor: string | null | undefined;
do {
  const { data, error } = await client.GET("/v1/collections/{collection}/people", {
    params: { path, query: { limit: 2, cursor } },
  });
  if (error) throw new Error(error.detail);
  people.push(...data.items.map((item) => item.person));
  cursor = data.next_cursor;
} while (cursor);

const { error: problem } = await client.GET("/v1/collections/{collection}/people/{person}", {
  params: { path: { collection, person: "absent" } },
});
const code: components["schemas"]["Problem"]["code"] | undefined = problem?.code;
// @ts-expect-error `code` is an enumeration.
code === "notfound";

console.log(JSON.stringify({ match: face?.match, people, code, resource: problem?.resource }));
