// Uploads the form's files, submits the job that names them, and opens its page.
const form = document.getElementById("pipeline");
const field = (name) => form.elements.namedItem(name);
const sending = document.getElementById("sending");
const refusal = document.getElementById("refusal");
const SEEDED_SAMPLES = 4;
// It lasts until the form is changed, so that starting again after a lost answer makes no second job.
let idempotencyKey;

// fetch cannot tell how far an upload has come.
function post(path, body, onShare = () => {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/api/v1/${path}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => onShare(loaded / total);
    request.onerror = () => reject(new Error("The connection broke off, or the file is over the farm's limit."));
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else reject(new Error(request.response?.detail ?? `The coordinator answered ${request.status}.`));
    };
    request.send(body);
  });
}

async function upload(file) {
  const show = (share) => { sending.textContent = `Uploading ${file.name}: ${Math.round(100 * share)}%`; };
  return { name: file.name, blob: await post("blobs", file, show) };
}

async function model() {
  const files = [...field("model").files];
  const zoo = field("zoo").value.trim().replace(/^zoo:/, "");
  if (files.length > 0 && zoo) throw new Error("Choose a model file or a built-in network, not both.");
  if (zoo) return [zoo, { zoo }];
  const graphs = files.length === 1 ? files : files.filter((file) => /\.onnx$/i.test(file.name));
  if (graphs.length !== 1) throw new Error("Choose one .onnx file, or name a built-in network.");
  const onnx = { file: await upload(graphs[0]), external_data: [] };
  for (const file of files.filter((one) => one !== graphs[0])) onnx.external_data.push(await upload(file));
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
  const [config, noc] = ["config", "noc"].map((name) => field(name).files[0]);
  if (noc && !config) throw new Error("A NoC table needs its config.");
  if (!config) return ["mesh64", { builtin_target: "mesh64" }];
  if (noc) return [config.name, { target_files: { config: await upload(config), noc: await upload(noc) } }];
  const text = await config.text();
  const named = nocFileOf(config.name, text);
  if (named) throw new Error(`${config.name} names the NoC file ${named}. Choose that file as the NoC table.`);
  return [`${config.name} with a generated mesh`, { mesh_target: { config: text } }];
}

// Seeded inputs suit only the built-in networks: they would set a trained one's scales from noise.
async function samples(isBuiltIn) {
  const file = field("calibration").files[0];
  const calibration = file && (await upload(file));
  if (!field("verify").checked) return { calibration };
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
    spec: { pipeline: { ...modelFields, ...targetFields, ...(await samples("zoo" in modelFields)), options: options() } },
  };
  location.assign(`/jobs/${(await post("jobs", JSON.stringify(job))).job_id}`);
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
  start().catch((error) => {
    refusal.textContent = error.message;
    refusal.hidden = false;
    lock(false);
  });
});
form.addEventListener("input", () => { idempotencyKey = undefined; });
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || !form.querySelector("fieldset").disabled) return;
  idempotencyKey = undefined;
  lock(false);
});
