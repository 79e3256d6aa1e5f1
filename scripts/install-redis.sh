#!/bin/sh
# Install redis-server from the system's packages, unless it or valkey-server is on PATH.
set -eu

if command -v redis-server >/dev/null || command -v valkey-server >/dev/null; then
    exit 0
fi

sudo=""
[ "$(id -u)" = 0 ] || sudo="sudo"
has() { command -v "$1" >/dev/null; }

echo "There is no redis-server on PATH. Installing it from the system's packages."
if has apt-get; then
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server >/dev/null
elif has dnf; then
    $sudo dnf install -y -q redis
elif has apk; then
    $sudo apk add -q redis
elif has pacman; then
    $sudo pacman -S --noconfirm --needed redis
elif has brew; then
    brew install redis
else
    echo "No known package manager here. Install Redis 6.2 or later, or Valkey, and run this again." >&2
    exit 1
fi
