// Uploads the form's files, submits the job that names them, and opens its page.
import { choose, chosen } from "./files.js";

const form = document.getElementById("pipeline");
const field = (name) => form.elements.namedItem(name);
const sending = document.getElementById("sending");
const refusal = document.getElementById("refusal");
const SEEDED_SAMPLES = 4;
// It lasts until the form is changed, so that starting again after a lost answer makes no second job.
let idempotencyKey;
// What an earlier job had that the form has no field for.
const carried = { spec: {}, options: {} };
const OTHER_FIELDS = [[/\.np[yz]$/i, "Samples"], [/\.json$/i, "Config"], [/\.(toml|ya?ml)$/i, "Device"]];

// fetch cannot tell how far an upload has come.
function post(path, body, onShare = () => {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/api/v1/${path}?project=${field("project")?.value ?? ""}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => onShare(loaded / total);
    request.onerror = () => reject(new Error("The connection broke off, or the file is over the farm's limit."));
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else if (request.status === 401) reject(new Error("Your sign-in has ended, so no job was started. Sign in again in another tab, and press Start."));
      else reject(new Error(request.response?.detail ?? `The coordinator answered ${request.status}.`));
    };
    request.send(body);
  });
}

async function upload(entry) {
  if (!entry) return undefined;
  const show = (share) => { sending.textContent = `Uploading ${entry.name}: ${Math.round(100 * share)}%`; };
  return { name: entry.name, blob: entry.blob ?? (await post("blobs", entry.file, show)) };
}

async function uploadAll(entries) {
  const files = [];
  for (const entry of entries) files.push(await upload(entry));
  return files;
}

async function model() {
  const files = chosen("model");
  const zoo = field("zoo").value.trim().replace(/^zoo:/, "");
  for (const [pattern, title] of OTHER_FIELDS) {
    const stray = files.find((entry) => entry.file && pattern.test(entry.name));
    if (stray) throw new Error(`${stray.name} is no part of a model. Remove it there, and choose it under “${title}”.`);
  }
  if (files.length > 0 && zoo) throw new Error("Choose a model file or a built-in network, not both.");
  if (zoo) return [zoo, { zoo }];
  const graphs = files.length === 1 ? files : files.filter((file) => /\.onnx$/i.test(file.name));
  if (graphs.length !== 1) throw new Error("Choose one .onnx file, or name a built-in network.");
  const onnx = { file: await upload(graphs[0]), external_data: await uploadAll(files.filter((one) => one !== graphs[0])) };
  return [graphs[0].name, { onnx }];
}

function nocFileOf(name, config) {
  try {
    return JSON.parse(config)?.chip_config?.network_config?.net_config_file_path;
  } catch (error) {
    throw new Error(`${name} is not valid JSON: ${error.message}`);
  }
}

async function target() {
  const [config, noc] = ["config", "noc"].map((name) => chosen(name)[0]);
  if (noc && !config) throw new Error("A NoC table needs its config.");
  if (!config) return ["mesh64", { builtin_target: "mesh64" }];
  if (config.fields && noc) throw new Error(`${config.name} has a NoC already. Remove one of the two.`);
  if (config.fields) return [config.name, config.fields];
  if (noc) return [config.name, { target_files: { config: await upload(config), noc: await upload(noc) } }];
  if (!config.file) throw new Error(`${config.name} needs its NoC table.`);
  const text = await config.file.text();
  const named = nocFileOf(config.name, text);
  if (named) throw new Error(`${config.name} names the NoC file ${named}. Choose that file as the NoC table.`);
  return [`${config.name} with a generated mesh`, { mesh_target: { config: text }, target_name: config.name }];
}

async function device() {
  const [entry, builtin] = [chosen("device")[0], field("builtin_device").value];
  if (entry && builtin) throw new Error("Choose a device file or a built-in device, not both.");
  if (entry) return entry.fields ?? { file: await upload(entry) };
  return builtin ? { builtin } : undefined;
}

async function evaluation() {
  const [shards, [labels]] = [chosen("evaluate"), chosen("labels")];
  if (labels && shards.length === 0) throw new Error("Labels need their samples. Choose those under “Samples to evaluate on”.");
  if (shards.length === 0) return undefined;
  return { ...(shards[0].fields ?? { shards: await uploadAll(shards) }), labels: await upload(labels) };
}

function dimensions() {
  const pairs = field("dims").value.split(/[,;]/).filter((pair) => pair.trim()).map((pair) => /^\s*([^=]+?)\s*=\s*(\d+)\s*$/.exec(pair));
  if (pairs.includes(null)) throw new Error("Write the open dimensions as in tokens=128, batch=1.");
  return Object.fromEntries(pairs.map(([, name, size]) => [name, Number(size)]));
}

// Seeded inputs suit only the built-in networks: they would set a trained one's scales from noise.
async function samples(isBuiltIn) {
  const calibration = await upload(chosen("calibration")[0]);
  if (!field("verify").checked) return { calibration };
  if (Object.keys(carried.spec).length > 0) return { calibration, ...carried.spec };
  if (calibration) return { calibration, verify_samples: calibration };
  return isBuiltIn ? { verify_seeded: SEEDED_SAMPLES } : {};
}

// A field that is left empty takes its default.
function options() {
  const value = (input) => ({ checkbox: input.checked, number: input.valueAsNumber })[input.type] ?? input.value;
  const duration = (input) => `${(input.valueAsNumber / 1000).toFixed(9)}s`;
  const filled = [...document.getElementById("options").elements].filter((input) => input.value !== "");
  return Object.fromEntries(filled.map((input) => [input.name, input.dataset.unit === "ms" ? duration(input) : value(input)]));
}

async function start() {
  const [chip, targetFields] = await target();
  const [network, modelFields] = await model();
  idempotencyKey ??= `form-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  const job = {
    name: field("name").value || `${network} on ${chip}`.slice(0, 80),
    queue: field("queue").value.trim(),
    idempotency_key: idempotencyKey,
    no_cache: field("no_cache").checked,
    spec: {
      pipeline: {
        ...modelFields,
        ...targetFields,
        ...(await samples("zoo" in modelFields)),
        device: await device(),
        evaluate: await evaluation(),
        options: { ...carried.options, ...options(), dims: dimensions() },
      },
    },
  };
  if (job.spec.pipeline.calibration) job.spec.pipeline.options.seeded_calibration = false;
  location.assign(`/jobs/${(await post("jobs", JSON.stringify(job))).job_id}`);
}

function fillOptions(given) {
  for (const input of document.getElementById("options").elements) {
    const value = given[input.name];
    if (value === undefined || value === null || value === "unspecified") continue;
    if (input.type === "checkbox") input.checked = value;
    else input.value = input.dataset.unit === "ms" ? 1000 * parseFloat(value) : value;
  }
  field("dims").value = Object.entries(given.dims ?? {}).map((pair) => pair.join("=")).join(", ");
  carried.options = { limits: given.limits, seeded_calibration: given.seeded_calibration };
}

// Takes the files and settings of an earlier job, so that none need be chosen again.
async function fillFrom(id) {
  const answer = await fetch(`/api/v1/jobs/${id}`);
  if (!answer.ok) throw new Error("The earlier job cannot be read.");
  const { name, queue, spec: { pipeline: spec } } = (await answer.json()).request;
  const { onnx, target_files: files, mesh_target, table_target, target_name, device: given, evaluate, verify_samples, verify_seeded } = spec;
  const other = (title, fields) => ({ name: title, fields });
  const entries = {
    model: [onnx?.file, ...(onnx?.external_data ?? [])],
    calibration: [spec.calibration],
    evaluate: [...(evaluate?.shards ?? []), evaluate?.dataset && other(`dataset ${evaluate.dataset.name}`, { dataset: evaluate.dataset })],
    labels: [evaluate?.labels],
    config: [files?.config, (mesh_target ?? table_target) && other(target_name || "The earlier chip", { mesh_target, table_target, target_name })],
    noc: [files?.noc],
    device: [given?.file, given?.settings && other("The earlier device", given)],
  };
  for (const [key, some] of Object.entries(entries)) choose(key, some.filter(Boolean));
  const texts = { name, queue, zoo: spec.zoo, builtin_device: given?.builtin };
  for (const [key, text] of Object.entries(texts)) field(key).value = text ?? "";
  field("verify").checked = Boolean(verify_samples ?? verify_seeded);
  if (verify_samples && verify_samples.blob.sha256 !== spec.calibration?.blob.sha256) carried.spec = { verify_samples };
  fillOptions(spec.options ?? {});
}

function refuse(error) {
  refusal.textContent = error.message;
  refusal.hidden = false;
  lock(false);
}

// The fields are read between uploads, so they are locked too. So it stays while the job's page loads.
function lock(locked) {
  for (const part of form.querySelectorAll("fieldset, button")) part.disabled = locked;
  sending.textContent = "";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  lock(true);
  refusal.hidden = true;
  start().catch(refuse);
});
form.addEventListener("input", () => { idempotencyKey = undefined; });
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || !form.querySelector("fieldset").disabled) return;
  idempotencyKey = undefined;
  lock(false);
});
if (form.dataset.from) {
  lock(true);
  fillFrom(form.dataset.from).then(() => lock(false), refuse);
}
