// Runs one script behind a private proxy, or starts a proxy for the job's later steps.
"use strict";

const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { install } = require("./install.js");
const { Failure, assign, command, execute, input, step } = require("./runner.js");

const SETTINGS = [
  "mode",
  "config",
  "read-only",
  "protect",
  "observe",
  "audit-log",
  "state",
  "state-command",
  "follow",
  "fail-on-failed-operation",
  "require-traffic",
];
const PROXY_VARIABLES = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];
const KEY_FILES = ["ca-key.pem", "server-key.pem", "key-moved.txt"];

// As strict as the runner's own shells.
const SHELLS = new Map([
  ["bash", (script) => ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]],
  [
    "pwsh",
    (script) => {
      const lines = ["$ErrorActionPreference = 'Stop'", script, "exit $LASTEXITCODE"];
      return ["pwsh", "-NoProfile", "-NonInteractive", "-Command", lines.join("\n")];
    },
  ],
]);

function launchOptions() {
  const cwd = path.resolve(input("working-directory"));
  if (!fs.statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Failure(`working-directory: ${cwd} is not a folder.`);
  }
  const env = { ...process.env };
  for (const name of SETTINGS.filter(input)) {
    env[`ARMPROXY_${name.toUpperCase().replaceAll("-", "_")}`] = input(name);
  }
  return { cwd, env };
}

function wrapped(script) {
  const shell = input("shell").toLowerCase() || (process.platform === "win32" ? "pwsh" : "bash");
  if (!SHELLS.has(shell)) throw new Failure(`shell: ${shell} is neither bash nor pwsh.`);
  return SHELLS.get(shell)(script);
}

async function serve(armproxy, { cwd, env }) {
  const password = randomBytes(24).toString("hex");
  command("add-mask", password);
  const options = { cwd, env: { ...env, ARMPROXY_PASSWORD: password } };
  const temporary = fs.mkdtempSync(path.join(process.env.RUNNER_TEMP, "armproxy-"));
  const folder = path.resolve(cwd, env.ARMPROXY_CA_DIR || path.join(temporary, "ca"));
  const keys = path.join(temporary, "key");

  const flags = ["--detach", "--listen", "127.0.0.1:0", "--ca-dir", folder];
  // A CA that the user prepared stays the same, since their machine may trust it.
  const hasKey = KEY_FILES.some((name) => fs.existsSync(path.join(folder, name)));
  const isPrepared = env.ARMPROXY_CA_DIR && (hasKey || env.ARMPROXY_CA_KEY_DIR);
  if (!isPrepared) flags.push("--ca-key-dir", keys);
  const code = await execute(armproxy, ["serve", ...flags], options);
  // The CA has signed all that this job needs, so no later step finds its key.
  fs.rmSync(keys, { recursive: true, force: true });
  if (code) return code;

  const before = PROXY_VARIABLES.map((name) => [name, process.env[name] ?? ""]);
  assign("GITHUB_STATE", "proxy", JSON.stringify({ armproxy, folder, before }));
  const stdio = ["ignore", fs.openSync(process.env.GITHUB_ENV, "a"), "inherit"];
  return execute(armproxy, ["env", "--shell", "github", "--ca-dir", folder], { ...options, stdio });
}

step(async () => {
  const options = launchOptions();
  const program = input("run") && wrapped(input("run"));
  const given = input("executable");
  const armproxy = (/[\\/]/.test(given) ? path.resolve(given) : given) || (await install());
  return program ? execute(armproxy, ["run", "--", ...program], options) : serve(armproxy, options);
});
