#!/usr/bin/env bash
# Installs the real clients that tests/clients drives. Needs micromamba and python3.
set -euo pipefail

clients=${CLIENTS_DIR:-$HOME/.cache/armproxy/clients}
mkdir -p "$clients"

# Each step leaves a stamp that holds its arguments, so a new version installs again.
install() {
  local name=$1
  shift
  [ "$(cat "$clients/$name.installed" 2>/dev/null)" = "$*" ] && return
  rm -rf "${clients:?}/$name"
  "$1" "$clients/$name" "${@:2}"
  echo "$*" >"$clients/$name.installed"
}

from_conda() {
  command -v micromamba >/dev/null || {
    echo "The real clients come from conda-forge. Install micromamba first." >&2
    exit 1
  }
  micromamba create --quiet --yes --override-channels -c conda-forge -p "$@"
}

from_pip() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "${@:2}"
}

install tools from_conda terraform=1.15.5 opentofu=1.11.5 bicep=0.29.47 actionlint \
  terraform-provider-azurerm=4.74.0 terraform-provider-azuread=3.8.0
install azuread-2 from_conda --no-deps terraform-provider-azuread=2.47.0
install terragrunt from_conda --no-deps terragrunt=1.0.6
install pulumi from_conda --no-deps pulumi-core=3.125.0 pulumi-sdk-python=3.125.0
install pulumi-python from_pip pulumi==3.125.0 msgpack
install az from_pip azure-cli==2.91.0
install sdk from_pip azure-mgmt-resource==26.0.0 azure-identity
# These check action.yml, examples/ and the output of `armproxy env`.
install node from_conda nodejs=24
install shells from_conda fish shellcheck
install compose from_conda docker-compose=5.5.1
install powershell from_conda powershell=7.6.6
install schemas from_pip check-jsonschema==0.39.0 kubernetes-validate==1.37.0
