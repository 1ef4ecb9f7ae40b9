// Draws the status page. Text from the server only ever becomes text nodes, never markup.
"use strict";

const REFRESH_MS = 2000;
const MAX_INLINE_VALUES = 64;
const TONES = { READY: "good", UNAVAILABLE: "bad" };

const cards = new Map(); // By model and version.
let token = "";
let timer = 0;

const byId = (id) => document.getElementById(id);

// make("p.quiet", "text", child, ...). Children that are false or empty are left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

function makeSvg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Leaves a part alone while it would look the same, so that a selection in it lasts.
function fill(part, ...children) {
  const fresh = make("div", ...children);
  if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
}

// Relative, so that the page also works behind a proxy's prefix.
async function get(path) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `HTTP ${response.status}`), { status: response.status });
}

// Numbers and shapes

const rounded = (value) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(2)));
const duration = (ms) => (ms >= 1000 ? `${rounded(ms / 1000)} s` : `${rounded(ms)} ms`);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);
const shapeText = (shape) => shape.map((size) => (size < 0 ? "?" : size)).join("×") || "scalar";

function byteSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

// What a version is

function tensorList(tensors) {
  const item = ({ name, datatype, shape }) =>
    make("li", make("code", name), " ", make("span.quiet", `${datatype} ${shapeText(shape)}`));
  return tensors.length ? make("ul", ...tensors.map(item)) : "none";
}

function predictorList({ predictors, predictor_count: count, properties }) {
  if (count === 0) return make("span.quiet", "none yet: the first request makes one");
  const item = ({ device, inputs, bytes }) => {
    const shapes = inputs.map(({ shape }) => shapeText(shape)).join(", ") || "no inputs";
    const chip = make("code", device === properties.device ? shapes : `${shapes} on ${device}`);
    chip.title = `${inputs.map(({ name }) => name).join(", ")}: a plan of ${byteSize(bytes)}`;
    return make("li", chip);
  };
  const items = predictors.map(item).sort((a, b) => a.textContent.localeCompare(b.textContent, "en", { numeric: true }));
  const more = count - predictors.length;
  return make("ul.predictors", ...items, more > 0 && make("li.quiet", `and ${more} more`));
}

function facts(served) {
  const { device, precision, batching, batching_off_reason: whyNot, host_nodes: onHost } = served.properties;
  const batches = { on: "on", off: `off: ${whyNot}`, unknown: "not known until a shape is planned" };
  const rows = [
    ["Device", `${device}, in ${precision}`],
    ["On the host", onHost],
    ["Memory", `${byteSize(served.weight_bytes)} of weights, ${byteSize(served.plan_bytes)} of plans`],
    ["Batching", batches[batching]],
    ["Inputs", tensorList(served.inputs)],
    ["Outputs", tensorList(served.outputs)],
    ["Predictors", predictorList(served)],
  ];
  return rows.filter(([, value]) => value).flatMap(([name, value]) => [make("dt", name), make("dd", value)]);
}

// Its traffic

const minutesKept = (status) => status.periods * status.period_ms / 60000;

// `layers` maps each class of bar, from the back to the front, to its height in one period.
function chart({ title, figure, remark, layers, format }, traffic, status) {
  const top = Math.max(0, ...traffic.flatMap((period) => Object.values(layers).map((of) => of(period))));
  const svg = makeSvg("svg", { viewBox: `0 0 ${status.periods} 1`, preserveAspectRatio: "none", role: "img" });
  svg.setAttribute("aria-label", title);
  for (const [name, of] of Object.entries(layers)) {
    for (const period of traffic.filter((each) => of(each) > 0)) {
      const height = Math.max(0.92 * of(period) / top, 0.02);
      svg.append(makeSvg("rect", { class: name, x: period.index + 0.1, y: 1 - height, width: 0.8, height }));
    }
  }
  return make(
    "figure",
    make("figcaption", make("h3", title), make("strong", figure), " ", make("span.quiet", remark)),
    svg,
    make("div.axis", make("span", `${minutesKept(status)} min ago`), top > 0 && make("span", `peak ${format(top)}`), make("span", "now")),
  );
}

function charts(traffic, status) {
  if (!traffic.length) return [make("p.idle", `No requests in the last ${minutesKept(status)} minutes`)];
  const last = status.periods - 1;
  // The newest period has only begun. One request in its first moments is not a high rate.
  const seconds = ({ index }) => (index === last ? Math.max(status.last_period_ms, 1000) : status.period_ms) / 1000;
  const wholePeriods = 60000 / status.period_ms - 1;
  const minute = traffic.filter(({ index }) => index >= last - wholePeriods);
  const minuteSeconds = (wholePeriods * status.period_ms + status.last_period_ms) / 1000;
  const [ok, failed] = [sum(minute, "ok"), sum(minute, "failed")];
  const rate = {
    title: "Requests, last minute",
    figure: `${rounded((ok + failed) / minuteSeconds)}/s`,
    remark: `${ok} answered${failed ? `, ${failed} failed` : ""}`,
    layers: { failed: (p) => (p.failed ? (p.ok + p.failed) / seconds(p) : 0), main: (p) => p.ok / seconds(p) },
    format: (value) => `${rounded(value)}/s`,
  };
  const latency = {
    title: "Mean latency, last minute",
    figure: ok ? duration(sum(minute, "total_ms") / ok) : "–",
    remark: ok ? `slowest ${duration(Math.max(...minute.map((p) => p.longest_ms)))}` : "",
    layers: { longest: (p) => p.longest_ms, main: (p) => (p.ok ? p.total_ms / p.ok : 0) },
    format: duration,
  };
  return [chart(rate, traffic, status), chart(latency, traffic, status)];
}

// A request to copy

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const versionPath = ({ name, version }) => `models/${encodeURIComponent(name)}/versions/${version}`;

// A shell command that sends zeros. Long runs of them are left for the shell to write.
function curlCommand(entry, inputs) {
  const words = [];
  let json = '{"inputs": [';
  for (const [place, { name, datatype, shape }] of inputs.entries()) {
    const count = shape.reduce((product, size) => product * size, 1);
    const zero = datatype === "BOOL" ? "false" : "0";
    json += `${place ? ", " : ""}{"name": ${JSON.stringify(name)}, "datatype": "${datatype}", "shape": [${shape}], "data": [`;
    if (count <= MAX_INLINE_VALUES) {
      json += Array(count).fill(zero).join(",");
    } else {
      words.push(shellQuoted(json), `"$(yes ${zero} | head -n ${count} | paste -sd, -)"`);
      json = "";
    }
    json += "]}";
  }
  words.push(shellQuoted(`${json}]}`));
  const url = new URL(`v2/${versionPath(entry)}/infer`, location.href).href;
  const authorization = token ? ' -H "Authorization: Bearer $TOKEN"' : "";
  const curl = `curl ${shellQuoted(url)}${authorization} -H 'Content-Type: application/json'`;
  if (words.length === 1) return `${curl} \\\n  -d ${words[0]}`;
  return `printf %s ${words.join(" \\\n  ")} |\n  ${curl} -d @-`;
}

function requestPart(entry) {
  const [command, remark, button] = [make("pre"), make("p.quiet"), make("button", "Copy")];
  button.onclick = async () => {
    getSelection().selectAllChildren(command);
    // Browsers offer the clipboard only over HTTPS and on the loopback address.
    const copying = navigator.clipboard?.writeText(command.textContent) ?? Promise.reject();
    const copied = await copying.then(() => true, () => document.execCommand("copy"));
    button.textContent = copied ? "Copied" : "Selected: copy it with the keyboard";
    setTimeout(() => (button.textContent = "Copy"), REFRESH_MS);
  };
  const view = make("div");
  const element = make("details.request", make("summary", "A request to copy"), view);
  const show = ({ inputs, fits }) => {
    fill(command, curlCommand(entry, inputs));
    fill(remark, fits ? "It sends zeros." : "The model's files leave sizes open, and no common size fits: put in your own.");
    view.replaceChildren(command, remark, button);
  };
  const complain = (error) => view.replaceChildren(make("p.reason", error.message));
  element.ontoggle = () => {
    view.replaceChildren();
    if (element.open) get(`ui/${versionPath(entry)}/example`).then((reply) => reply.json()).then(show, complain);
  };
  return element;
}

// Its graph

function graphPart(entry) {
  const [view, button] = [make("div"), make("button", "Save as DOT")];
  const element = make("details.graph", make("summary", "Graph"), view, button);
  const fetchUrl = async (format) => URL.createObjectURL(await (await get(`ui/${versionPath(entry)}/graph.${format}`)).blob());
  const complain = (error) => view.replaceChildren(make("p.reason", error.message));
  // As an image, in which a browser runs no script.
  const show = (url) => {
    const image = Object.assign(make("img"), { src: url, alt: `The graph of ${entry.name}` });
    const frame = make("div.picture", image);
    image.onload = () => {
      frame.scrollLeft = (frame.scrollWidth - frame.clientWidth) / 2;
      URL.revokeObjectURL(url);
    };
    view.replaceChildren(frame);
  };
  element.ontoggle = () => {
    view.replaceChildren(make("p.quiet", "Drawing…"));
    if (element.open) fetchUrl("svg").then(show, complain);
  };
  const save = (url) => {
    Object.assign(make("a"), { href: url, download: `${entry.name}.dot` }).click();
    setTimeout(() => URL.revokeObjectURL(url), REFRESH_MS);
  };
  button.onclick = () => fetchUrl("dot").then(save, complain);
  return element;
}

// The page

function newCard(first, introspection) {
  const [head, list, plots] = [make("div"), make("dl"), make("div.charts")];
  const noGraph = make("p.quiet", "The server shows graphs when it is started with ", make("code", "--allow-introspection"), ".");
  const graph = introspection ? graphPart(first) : make("details", make("summary", "Graph"), noGraph);
  const body = make("div", make("div.columns", make("div", list), plots), requestPart(first), graph);
  return {
    name: first.name,
    element: make("section.card", head, body),
    update(entry, status) {
      const { name, version, state, reason, served } = entry;
      const subtitle = make("span.quiet", `version ${version}${served ? ` · ${served.platform}` : ""}`);
      const badge = make(`span.badge.${TONES[state] ?? "busy"}`, state);
      fill(head, make("div.title", make("h2", name), badge, subtitle), reason && make("p.reason", reason));
      body.hidden = !served;
      if (!served) return;
      fill(list, ...facts(served));
      fill(plots, ...charts(entry.traffic, status));
    },
  };
}

function applyFilter() {
  const wanted = byId("filter").value.toLowerCase();
  for (const { name, element } of cards.values()) element.hidden = !name.toLowerCase().includes(wanted);
}

function showVersions(versions, status) {
  const keyOf = ({ name, version }) => `${version} ${status.introspection} ${name}`;
  const keys = new Set(versions.map(keyOf));
  for (const [key, card] of cards) {
    if (keys.has(key)) continue;
    card.element.remove();
    cards.delete(key);
  }
  let next = byId("versions").firstChild;
  for (const entry of versions) {
    if (!cards.has(keyOf(entry))) cards.set(keyOf(entry), newCard(entry, status.introspection));
    const card = cards.get(keyOf(entry));
    card.update(entry, status);
    if (card.element === next) next = next.nextSibling;
    else byId("versions").insertBefore(card.element, next);
  }
  byId("filter").hidden = cards.size < 5 && !byId("filter").value;
  applyFilter();
}

function showHealth(text, tone) {
  Object.assign(byId("health"), { hidden: !text, className: `badge ${tone}` });
  fill(byId("health"), text);
}

function showTrouble(text) {
  byId("trouble").hidden = !text;
  fill(byId("trouble"), text);
}

function show(status) {
  const names = (entries) => new Set(entries.map(({ name }) => name)).size;
  const serving = names(status.versions.filter(({ served }) => served));
  byId("sign-in").hidden = true;
  showTrouble("");
  fill(byId("release"), status.release);
  fill(byId("count"), status.versions.length ? `serving ${serving} of ${counted(names(status.versions), "model")}` : "no models");
  if (!status.live) showHealth("NOT LIVE", "bad");
  else showHealth(...(status.ready ? ["READY", "good"] : ["NOT READY", "busy"]));
  showVersions(status.versions, status);
}

function askForToken(complaint) {
  token = "";
  showHealth("", "");
  showTrouble(complaint);
  showVersions([], {});
  fill(byId("count"));
  byId("sign-in").hidden = false;
  byId("token").focus();
}

// A tab that nobody looks at asks for nothing.
function schedule() {
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

async function refresh() {
  try {
    show(await (await get("ui/status")).json());
  } catch (error) {
    if (error.status === 401 || error.status === 403) return askForToken(token && error.message);
    showHealth("NO ANSWER", "bad");
    showTrouble(`The server does not answer (${error.message}). This is what it last said.`);
  }
  schedule();
}

byId("filter").oninput = applyFilter;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  byId("token").value = "";
  if (/^[!-~]+$/.test(token)) refresh();
  else askForToken("A token has only printable ASCII characters, and no spaces.");
};
document.onvisibilitychange = () => {
  if (!document.hidden && byId("sign-in").hidden) refresh();
};

const firstStatus = JSON.parse(byId("data").textContent);
if (firstStatus) {
  show(firstStatus);
  schedule();
} else {
  askForToken("");
}
