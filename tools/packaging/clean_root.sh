#!/bin/bash
# Makes a minimal Debian 12 in a folder, or runs a command in one. It needs root.
# The root gets this machine's way to the network: name servers, proxies, certificates and mirrors. MIRROR is Debian's.
# SHARED lists folders to mount at the same place inside, such as a cache. No mount or process outlives the command.
# Usage: tools/packaging/clean_root.sh make FOLDER | run FOLDER COMMAND...
set -euo pipefail

readonly NETWORK_VARIABLES='^((https?|all|no)_proxy|HF_ENDPOINT|HF_HUB_.*(TIMEOUT|XET)|PIP_(INDEX_URL|DEFAULT_TIMEOUT))$'
readonly CERTIFICATES=/etc/ssl/certs/ca-certificates.crt

make_root() {
  debootstrap --variant=minbase bookworm "$1" ${MIRROR:+"$MIRROR"} >/dev/null
  apt-config dump | { grep -E '^Acquire::(https?::Proxy|Check-)' || true; } >"$1/etc/apt/apt.conf.d/50host"
  echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/throwaway"
  cp /etc/hosts "$1/etc"
  install -D -m 644 "${CURL_CA_BUNDLE:-${SSL_CERT_FILE:-$CERTIFICATES}}" "$1$CERTIFICATES"
  # Installing ca-certificates writes that file anew, from these among others.
  if [[ -d /usr/local/share/ca-certificates ]]; then cp -rL /usr/local/share/ca-certificates "$1/usr/local/share"; fi
}

enter() {
  local root=$1 folder name variables=(HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "PIP_CERT=$CERTIFICATES")
  for name in $(compgen -e | grep -iE "$NETWORK_VARIABLES"); do variables+=("$name=${!name}"); done
  mount -t proc proc "$root/proc"
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t tmpfs tmpfs "$root/dev/shm"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  for folder in ${SHARED:-}; do
    mkdir -p "$root$folder"
    mount --bind "$folder" "$root$folder"
  done
  # Not exec, because the first process of a namespace ignores signals that it does not handle.
  chroot "$root" /usr/bin/env -i "${variables[@]}" "${@:2}"
}

if [[ ${1:-} == make && $# == 2 ]]; then
  make_root "$2"
elif [[ ${1:-} == run && $# -gt 2 && $$ != 1 ]]; then
  exec unshare --mount --pid --kill-child "$0" "$@"
elif [[ ${1:-} == run && $# -gt 2 ]]; then
  enter "${@:2}"
else
  echo "Usage: $0 make FOLDER | run FOLDER COMMAND..." >&2
  exit 2
fi
