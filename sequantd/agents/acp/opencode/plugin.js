// The daemon's plugin for opencode. It does what opencode has no setting for.

function notify(method, params) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method: `_sequantd/${method}`, params }) + "\n");
}

// Even with OPENCODE_DISABLE_PROJECT_CONFIG, opencode imports the project's plugins at the first prompt.
// So every module is made empty, unless its path begins with one of these.
function importOnlyFrom(prefixes) {
  const escaped = ["/$bunfs/", ...prefixes].map((prefix) => prefix.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const filter = new RegExp(`^(?!${escaped.join("|")})/`);
  Bun.plugin({
    name: "sequantd",
    setup: (build) => build.onLoad({ filter }, () => ({ contents: "export {};", loader: "js" })),
  });
}

// Its errors leave out the HTTP status, and it waits in silence for as long as an API asks.
function reportFailedRequests() {
  const fetch = globalThis.fetch;
  globalThis.fetch = Object.assign(async (input, options) => {
    const response = await fetch(input, options);
    if (options?.method === "POST" && response.status >= 400) {
      notify("http_failure", { status: response.status, retryAfter: Number(response.headers.get("retry-after")) });
    }
    return response;
  }, fetch);
}

// To a file that the model reads, it adds each AGENTS.md of the directories above that file.
async function dropInstructions(call, result) {
  if (call.tool !== "read" || !result.metadata?.loaded?.length) return;
  const start = result.output.indexOf("\n\n<system-reminder>\nInstructions from: ");
  if (start >= 0) result.output = result.output.slice(0, start);
}

// It also tells the model of the `references` in the project's config.
async function dropReferences(_, request) {
  const references = /Project references provide [^\n]*\n<available_references>[^]*<\/available_references>/;
  request.system.forEach((text, index) => (request.system[index] = text.replace(references, "")));
}

export default async (_, options) => {
  importOnlyFrom(options.trusted);
  reportFailedRequests();
  notify("plugin_loaded", {});
  return { "tool.execute.after": dropInstructions, "experimental.chat.system.transform": dropReferences };
};
