#!/usr/bin/env bash
# Run this checkout with Windows' own Python and wheels, under Wine. With no arguments it runs the demo.
#   bash infra/under_wine.sh [PYTHON ARGUMENTS], such as: -m pytest tests/inputs
# Needs micromamba and uv on PATH, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${WINE_FOLDER:-${TMPDIR:-/tmp}/timbercube-wine}
python=$folder/python
export WINEPREFIX=$folder/prefix WINEDEBUG=-all WINEPATH="Z:$python;Z:$python/Library/bin"
# Microsoft's C libraries, since Wine's lack functions that the wheels call.
export WINEDLLOVERRIDES="ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml="
# torch's OpenMP asks for the processors' layout, which Wine does not give.
export KMP_AFFINITY=disabled

if ! cmp --silent pyproject.toml "$folder/installed.toml"; then
    [[ -d $python ]] || micromamba create --yes --quiet --prefix "$python" --platform win-64 \
        --override-channels --channel conda-forge python=3.11 ucrt vc14_runtime
    uv pip install --quiet --python-platform windows --python-version 3.11 --only-binary :all: \
        --target "$python/Lib/site-packages" --requirements pyproject.toml --extra dev
    wine wineboot --init
    # Wheels written in Rust get their random numbers from a library that Wine 8 lacks.
    x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" -x c - -ladvapi32 <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return SystemFunction036(bytes, count); }
C
    cat >"$python/Lib/site-packages/sitecustomize.py" <<'PYTHON'
import asyncio, functools, time
# asyncio's usual loop on Windows misses a wake-up now and then under Wine 8, and hangs.
asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
# Windows' clock ticks 64 times a second. Dask waits for two equal readings, which Wine's finer clock never gives.
time.time = functools.partial(lambda clock: int(clock() * 64) / 64, time.time)
PYTHON
    cp pyproject.toml "$folder/installed.toml"
fi

(($#)) || set -- -m timbercube demo "Z:$(mktemp --directory --tmpdir="$folder")"
unset PYTHONDONTWRITEBYTECODE
# Python starts under Wine only if its streams are pipes or a console.
PYTHONPATH="Z:$PWD" PYTHONPYCACHEPREFIX="Z:$folder/bytecode" wine "$python/python.exe" "$@" </dev/null 2>&1 | cat
