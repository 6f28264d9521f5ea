#!/usr/bin/env bash
# Run tests on the lowest versions that pyproject.toml allows. Needs uv on PATH, and `make install` done.
#   bash infra/lowest_versions.sh [PYTEST ARGUMENTS]
# torch, torchvision and the test tools are borrowed from .venv, which saves gigabytes, so their bounds are not tested.
set -euo pipefail
cd "$(dirname "$0")/.."
usual=${USUAL_VENV:-.venv}
lowest=${LOWEST_VENV:-${TMPDIR:-/tmp}/timbercube-lowest}
packages() { "$1/bin/python" -c "import sysconfig; print(sysconfig.get_path('purelib'))"; }

uv venv --quiet --allow-existing --python "$usual/bin/python" "$lowest"
printf '%s; sys_platform == "never"\n' torch torchvision >"$lowest/borrowed.txt"
uv pip compile --quiet --python "$lowest/bin/python" --resolution lowest-direct --only-binary :all: \
    --override "$lowest/borrowed.txt" pyproject.toml >"$lowest/versions.txt"
uv pip sync --quiet --python "$lowest/bin/python" "$lowest/versions.txt"
packages "$usual" >"$(packages "$lowest")/borrowed.pth"
# Plugins would be found in .venv too, for versions that are not the ones in use.
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$PWD "$lowest/bin/python" -m pytest "$@"
