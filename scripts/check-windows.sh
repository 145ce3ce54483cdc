#!/usr/bin/env bash
# Runs the tests with a Windows Python under Wine.
# Needs Debian on x86-64, root, python3 and micromamba. Arguments replace pytest's own.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=$HOME/.cache/armproxy/windows
python=$cache/python
packages=$python/Lib/site-packages
export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
# Debian's Wine has no preloader, so a heap at a random address can take a page that Windows fixes.
wine=(setarch --addr-no-randomize wine)
mkdir -p "$cache"

install_wine() {
  command -v wine >/dev/null && command -v x86_64-w64-mingw32-ld >/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    wine wine64 binutils-mingw-w64-x86-64 >/dev/null
}

make_prefix() {
  local dll=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
  [ -e "$cache/wine.installed" ] && return
  "${wine[@]}" wineboot --init >/dev/null 2>&1
  "${wine[@]}" winecfg -v win10 >/dev/null 2>&1
  # Wheels that were built with Rust import this function, which Wine 8 lacks.
  if [ ! -e "$dll" ]; then
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$cache/forwarder.def"
    x86_64-w64-mingw32-ld --shared --entry 0 -o "$dll" "$cache/forwarder.def"
  fi
  touch "$cache/wine.installed"
}

# pip judges markers by the machine that it runs on, so they are judged here for Windows.
requirements() {
  python3 - <<'PYTHON'
import tomllib
from pip._vendor.packaging.requirements import Requirement

windows = dict(sys_platform="win32", platform_system="Windows", platform_machine="AMD64")
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
lines = [*project["dependencies"], *project["optional-dependencies"]["dev"], "colorama"]
unused = {"import-linter", "mypy", "ruff", "selenium", "types-psutil"}
for needed in map(Requirement, lines):
    if needed.name not in unused and (not needed.marker or needed.marker.evaluate(windows)):
        print(f"{needed.name}{needed.specifier}")
PYTHON
}

install_python() {
  cmp -s <(cat pyproject.toml scripts/check-windows.sh) "$cache/python.installed" && return
  rm -rf "$python" "$cache/python.installed"
  # Python 3.12 crashes in WMI under Wine 8.
  micromamba create --quiet --yes --override-channels -c conda-forge --platform win-64 \
    -p "$python" python=3.11
  local pip=(python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore
    --no-warn-conflicts --no-compile --target "$packages")
  requirements >"$cache/requirements.txt"
  "${pip[@]}" --platform win_amd64 --python-version 3.11 --only-binary :all: \
    -r "$cache/requirements.txt"
  # This gives the entry points. The code itself is read from the checkout.
  "${pip[@]}" --no-deps --upgrade .
  rm -r "$packages/armproxy" "$packages/armproxy_rules"
  cat pyproject.toml scripts/check-windows.sh >"$cache/python.installed"
}

install_python &
installing=$!
install_wine
make_prefix
wait "$installing"
printf 'Z:%s\n' "$PWD/proxy" "$PWD/rules" >"$packages/checkout.pth"

[ $# -gt 0 ] || set -- -n 2 --dist worksteal --ignore tests/clients

run_tests() {
  # A process that outlived the tests would hold the pipe open.
  trap 'wineserver --kill || true' EXIT
  WINEPATH="Z:$python;Z:$python/Library/bin" PYTHONPYCACHEPREFIX="Z:$cache/bytecode" \
    timeout 2400 "${wine[@]}" "$python/python.exe" -m pytest -q -p no:cacheprovider --timeout 240 "$@"
}

# Python under Wine needs pipes for its standard streams.
true | (run_tests "$@") 2>&1 | cat
