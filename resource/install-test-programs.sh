#!/usr/bin/env bash
# The programs that some tests talk to. A test whose program is missing is skipped.
set -euo pipefail
export PATH="$PWD/.venv/bin:$PATH:/usr/sbin"

missing=()
for pair in chromium:chromium ip:iproute2 mosquitto:mosquitto; do
  command -v "${pair%:*}" > /dev/null || missing+=("${pair#*:}")
done
if [ ${#missing[@]} -gt 0 ] && [ "$(id -u)" = 0 ] && command -v apt-get > /dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" > /dev/null
elif [ ${#missing[@]} -gt 0 ]; then
  echo "To skip fewer tests: sudo apt-get install ${missing[*]}"
fi

if command -v mediamtx > /dev/null; then
  exit
elif command -v micromamba > /dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/.venv/programs" --channel conda-forge mediamtx
  ln -sf ../programs/bin/mediamtx .venv/bin/
else
  echo "To test RTSP cameras, install micromamba or MediaMTX"
fi
