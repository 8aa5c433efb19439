// Reads lines that each hold a list of requests, and answers each with a list of what is wrong.

const Ajv = require("ajv");
const addFormats = require("ajv-formats");
const graphql = require("graphql");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");

const read = (path) => JSON.parse(readFileSync(`node_modules/@octokit/${path}`, "utf8"));

const introspection = read("graphql-schema/schema.json");
const graph = graphql.buildClientSchema(introspection.data ?? introspection, { assumeValid: true });
// The service, and the oldest server that the package describes.
const apis = ["api.github.com", "ghes-3.17"].map(restApi);

function checkGraphql({ query, variables = {} }) {
  const document = graphql.parse(query);
  const errors = graphql.validate(graph, document);
  if (errors.length > 0) return errors.map((error) => error.message);
  const declared = graphql.getOperationAST(document).variableDefinitions;
  const wrong = graphql.getVariableValues(graph, declared, variables).errors ?? [];
  return wrong.map((error) => error.message);
}

function restApi(name) {
  const document = read(`openapi/generated/${name}.json`);
  const resolve = (node) =>
    node?.$ref ? node.$ref.split("/").slice(1).reduce((parent, key) => parent[key], document) : node;

  // GitHub ignores a field that it does not know, which here is a mistake.
  function closed(node) {
    if (Array.isArray(node)) return node.map(closed);
    if (node === null || typeof node !== "object") return node;
    const schema = Object.fromEntries(Object.entries(resolve(node)).map(([key, value]) => [key, closed(value)]));
    if (schema.type === "object" && schema.properties) schema.additionalProperties ??= false;
    if (!schema.type) delete schema.nullable;
    return schema;
  }

  // Made on first use, since a test needs few of the thousand operations.
  function validator(schema, options) {
    let validate;
    return (value, part) => {
      const lenient = { strict: false, validateSchema: false, logger: false };
      validate ??= addFormats(new Ajv({ ...lenient, ...options })).compile(closed(schema));
      if (validate(value)) return [];
      return validate.errors.map((error) => `${part}${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`);
    };
  }

  function route(template, method, operation) {
    const parameters = (operation.parameters ?? []).map(resolve);
    const spansSlashes = (name) => parameters.some((found) => found.name === name && found["x-multi-segment"]);
    const pattern = template.replace(/{([^}]+)}/g, (_, name) => (spansSlashes(name) ? ".+" : "[^/]+"));
    const inQuery = parameters.filter((parameter) => parameter.in === "query");
    const query = {
      type: "object",
      properties: Object.fromEntries(inQuery.map((parameter) => [parameter.name, parameter.schema])),
      required: inQuery.filter((parameter) => parameter.required).map((parameter) => parameter.name),
    };
    const body = resolve(operation.requestBody);
    return {
      method: method.toUpperCase(),
      pattern: new RegExp(`^/api/v3${pattern}$`),
      literalLength: template.replace(/{[^}]+}/g, "").length,
      needsBody: body?.required,
      checkQuery: validator(query, { coerceTypes: true }),
      checkBody: validator(body?.content["application/json"]?.schema ?? false),
    };
  }

  const routes = Object.entries(document.paths)
    .flatMap(([template, methods]) => Object.entries(methods).map((entry) => route(template, ...entry)))
    .sort((a, b) => b.literalLength - a.literalLength);

  return (method, url, body) => {
    const found = routes.find((route) => route.method === method && route.pattern.test(url.pathname));
    if (!found) return [`${name} has no such operation`];
    return [
      ...found.checkQuery(Object.fromEntries(url.searchParams), "query"),
      ...(body !== null || found.needsBody ? found.checkBody(body, "body") : []),
    ].map((problem) => `${problem} on ${name}`);
  };
}

function check({ method, url, body }) {
  const parsed = new URL(url, "https://localhost");
  const problems =
    parsed.pathname === "/api/graphql" ? checkGraphql(body) : apis.flatMap((api) => api(method, parsed, body));
  return problems.map((problem) => `${method} ${url}: ${problem}`);
}

createInterface({ input: process.stdin }).on("line", (line) => {
  console.log(JSON.stringify(JSON.parse(line).flatMap(check)));
});
