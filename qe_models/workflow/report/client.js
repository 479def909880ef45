// Requests to the service that served the page.
getElement("secret").hidden = !pageData.needsToken;

// Post `getBody()` when the form is submitted, and call `showResult(result, body)`, with null when there is no result.
// Any edit or new request clears the result and aborts the pending request, so a result always belongs to the form.
function connectForm(getBody, showResult) {
  const [form, problem] = [getElement("request"), getElement("problem")];
  let controller = null;
  const clearResult = () => {
    controller?.abort();
    problem.textContent = getElement("progress").textContent = "";
    showResult(null);
  };
  form.addEventListener("input", clearResult);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    clearResult();
    const { signal } = (controller = new AbortController());
    const headers = { "Content-Type": "application/json", ...(pageData.needsToken && { Authorization: `Bearer ${getElement("token").value}` }) };
    const body = getBody();
    getElement("progress").textContent = "Scoring…";
    const response = await fetch("score", { method: "POST", headers, body, signal }).catch(() => null);
    const result = await response?.json().catch(() => null);
    if (signal.aborted) return;
    getElement("progress").textContent = "";
    if (response?.ok && result) showResult(result, body);
    else if (response) problem.textContent = `${response.status}: ${result?.detail ?? "the response is not from the service"}`;
    else problem.textContent = "The service did not respond. Check that it is running.";
  });
}
