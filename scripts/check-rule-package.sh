#!/usr/bin/env bash
# Proves, in a scratch virtual environment away from the checkout, that the example rule package
# installs and passes its tests.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH "${!ARMPROXY_@}"

"${PYTHON:-python3}" -m venv venv
PATH=$scratch/venv/bin:$PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

pip install --quiet "$checkout" pytest
cp -R "$checkout/examples/rule-package" .
pip install --quiet ./rule-package
(cd rule-package && pytest -q)
armproxy rules | grep -E "^keep-tags +on"
