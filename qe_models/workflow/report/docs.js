// The HTTP interface, from the service's own OpenAPI description.
function formatType(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.anyOf) return schema.anyOf.map(formatType).join(" or ");
  return schema.type === "array" ? `list of ${formatType(schema.items)}` : schema.type;
}

function renderTable(titles, rows) {
  const renderRow = (tag, cells) => createElement("tr", "", ...cells.map((text) => createElement(tag, "", text ?? "")));
  return createElement("table", "", renderRow("th", titles), ...rows.map((cells) => renderRow("td", cells)));
}

for (const [path, methods] of Object.entries(pageData.openapi.paths))
  for (const [method, { description, responses }] of Object.entries(methods)) {
    const statusRows = Object.entries(responses).map(([status, response]) => [status, response.description]);
    getElement("paths").append(createElement("h2", "", `${method.toUpperCase()} ${path}`), createElement("p", "", description), renderTable(["status", "meaning"], statusRows));
  }

for (const [name, { description, properties }] of Object.entries(pageData.openapi.components.schemas).reverse()) {
  const fields = Object.entries(properties).map(([field, schema]) => [field, formatType(schema), schema.description]);
  getElement("schemas").append(createElement("h2", "", name), createElement("p", "", description ?? ""), renderTable(["field", "type", "about"], fields));
}

getElement("body").value = JSON.stringify(pageData.example, null, 2);
connectForm(
  () => getElement("body").value,
  (response) => (getElement("answer").textContent = response ? `200 OK\n${JSON.stringify(response, null, 2)}` : ""),
);
