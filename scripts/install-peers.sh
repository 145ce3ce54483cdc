#!/usr/bin/env bash
# Installs what the benchmarks compare against. Needs Debian, root and micromamba.
set -euo pipefail

if ! command -v hey >/dev/null || ! command -v nginx >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y hey nginx-light iproute2
fi

# mitmproxy needs a newer Python than armproxy does, so both get that one.
clients=${CLIENTS_DIR:-$HOME/.cache/armproxy/clients}
peer=$clients/mitmproxy
if [ ! -x "$peer/bin/mitmdump" ]; then
  micromamba create --quiet --yes --override-channels -c conda-forge -p "$peer" python=3.13 pip
  "$peer/bin/pip" install --quiet mitmproxy==12.3.2
fi
project=$(cd "$(dirname "$0")/.." && pwd)
"$peer/bin/python" -m venv "$clients/armproxy" "$clients/release"
"$clients/armproxy/bin/pip" install --quiet "$project"
"$clients/release/bin/pip" install --quiet "git+file://$project@dd0e691"
