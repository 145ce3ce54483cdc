#!/usr/bin/env bash
# Installs armproxy away from the checkout, from the wheel and with each of the README's commands,
# and has real Terraform apply the walk-through's project under --simulate.
# The installs in a clone and `make demo` take the last commit, not the working tree.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
tools=${CLIENTS_DIR:-$HOME/.cache/armproxy/clients}/tools
make --silent -C "$checkout" dist
"$checkout/scripts/install-clients.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH "${!ARMPROXY_@}" "${!ARM_@}" "${!AZURE_@}"
export PATH=$scratch/bin:$tools/bin:$PATH:$checkout/.venv-release/bin CHECKPOINT_DISABLE=1 \
  PIPX_HOME=$scratch/tool PIPX_BIN_DIR=$scratch/bin UV_TOOL_DIR=$scratch/tool \
  UV_TOOL_BIN_DIR=$scratch/bin UV_PYTHON_DOWNLOADS=never
offline=$checkout/scripts/loopback-only.sh

git clone --quiet "$checkout" clone
make --silent -C clone demo | grep "failures repaired"
test ! -e clone/.venv/bin/pytest

cp -R clone/examples/walkthrough project
cd project
"$offline" terraform init -plugin-dir="$tools/plugins" >/dev/null
network=/subscriptions/s/resourceGroups/rg/providers/Microsoft.Network

check() {
  eval "$1" >/dev/null
  test "$(command -v armproxy)" = "$scratch/bin/armproxy"
  "$offline" armproxy run --simulate --quiet -- terraform apply -auto-approve -no-color |
    grep "^.simulated. Apply complete! Resources: 4 added"
  armproxy report --format html "$checkout/tests/fixtures/ed4ed62/audit-log.jsonl" >report.html
  grep -q "prefers-color-scheme" report.html
  grep -q "ParentResourceNotFound" report.html
  # Only the catalog knows that this action reads, and only its review that the next one writes.
  for call in "networkInterfaces/n/effectiveRouteTable 0" "networkWatchers/w/troubleshoot 1"; do
    armproxy rules try --read-only POST "$network/${call% *}" >tried.txt
    test "$(grep -c "^read-only: refuse" tried.txt)" = "${call#* }"
  done
  rm -r "$scratch/tool" "${scratch:?}/bin"
  echo "It works after: $1"
}

check "pipx install '$(echo "$checkout"/dist/armproxy-*.whl)'"
for command in "pipx install ." "uv tool install ."; do
  grep -qF "$command" "$checkout/README.md"
  check "(cd '$scratch/clone' && $command)"
done
