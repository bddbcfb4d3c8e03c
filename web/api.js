// The calls to the server. Their URLs are relative, so the page also works under a proxy's prefix.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.needsKey = status === 401;
  }
}

async function refusal(reply, key) {
  if (reply.status === 401) {
    return new ApiError(key ? "The server does not know this API key." : "This server needs an API key.", 401);
  }
  // A proxy's errors are not JSON.
  const body = await reply.json().catch(() => null);
  const cause = body?.error?.message ?? reply.statusText;
  return new ApiError(`The server answered ${reply.status}${cause ? `: ${cause}` : "."}`, reply.status);
}

async function call(path, { key, body, signal }) {
  const headers = {};
  if (key) headers.Authorization = `Bearer ${key}`;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal, cache: "no-store" };
  const reply = await fetch(path, options).catch(() => {
    throw new ApiError("The server cannot be reached.");
  });
  if (!reply.ok) throw await refusal(reply, key);
  return reply;
}

/** The data of each server-sent event, until the connection ends or breaks. */
async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) yield line.slice("data:".length).trim();
    }
  }
}

export async function listModels(key) {
  return (await (await call("v1/models", { key })).json()).data;
}

export async function readMetrics(signal) {
  return (await call("metrics", { signal })).text();
}

/** The chunks of an answer. Throws unless it comes to its end. */
export async function* streamChat(request, key, signal) {
  const body = { ...request, stream: true, stream_options: { include_usage: true } };
  for await (const data of events(await call("v1/chat/completions", { key, body, signal }))) {
    if (data === "[DONE]") return;
    const chunk = JSON.parse(data);
    if (chunk.error) throw new ApiError(`The answer broke off: ${chunk.error.message}`);
    yield chunk;
  }
  throw new ApiError("The connection was lost before the answer ended.");
}
