#!/usr/bin/env bash
# Says whether the transport works on the newest aiohttp, or on the version that is given.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --editable '.[dev]'
"$venv/bin/pip" install --quiet --no-warn-conflicts --upgrade "aiohttp${1:+==$1}"
version=$("$venv/bin/python" -c 'import aiohttp; print(aiohttp.__version__)')
"$venv/bin/pytest" -q tests/transport -k 'not pinned'
echo "aiohttp $version works. Pin it in pyproject.toml, and run make lock."
