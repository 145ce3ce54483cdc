// Installs the armproxy that came with this action, once for each job.
"use strict";

const { createHash } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { Failure, execute, input } = require("./runner.js");

const WINDOWS = process.platform === "win32";
const LOCK_FILES = ["requirements.txt", "requirements-build.txt"];
const SOURCE = path.dirname(__dirname);
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))";

async function install() {
  const name = createHash("sha256").update(SOURCE).digest("hex").slice(0, 12);
  const home = path.join(process.env.RUNNER_TEMP, `armproxy-${name}`);
  const launcher = WINDOWS ? "armproxy.exe" : "armproxy";
  const executable = path.join(home, "bin", launcher);
  if (fs.existsSync(executable)) return executable;

  const python = input("python") || (WINDOWS ? "python" : "python3");
  if (await execute(python, ["-I", "-c", IS_RECENT]).catch(() => 1)) {
    throw new Failure(
      `${python} is missing or older than 3.11. Run actions/setup-python first, or set \`python\`.`,
    );
  }
  // -I keeps a `pip.py` or `venv.py` in the workspace from being run.
  const scripts = path.join(home, "venv", WINDOWS ? "Scripts" : "bin");
  const install = (...what) =>
    execute(path.join(scripts, "python"), ["-I", "-m", "pip", "install", "-q", ...what]);
  const locks = LOCK_FILES.flatMap((name) => ["-r", path.join(SOURCE, name)]);
  const failed =
    (await execute(python, ["-I", "-m", "venv", path.dirname(scripts)])) ||
    (await install("--require-hashes", ...locks)) ||
    (await install("--no-index", "--no-build-isolation", SOURCE));
  if (failed) throw new Failure("armproxy could not be installed. The lines above say why.");

  // Only the launcher goes on the PATH, so that later steps keep their own python.
  fs.mkdirSync(path.dirname(executable), { recursive: true });
  fs.copyFileSync(path.join(scripts, launcher), executable);
  fs.appendFileSync(process.env.GITHUB_PATH, `${path.dirname(executable)}\n`);
  return executable;
}

module.exports = { install };
