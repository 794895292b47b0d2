#!/bin/bash
# Packs what is built in build/, and writes the packages into dist/. `make package` runs it.
# Usage: tools/packaging/build.sh deb|tarball|wheel ...
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."
source tools/packaging/libraries.sh
umask 022

readonly DIST=$PWD/dist
export PATH=$PWD/.venv/bin:$PATH
version=$(build/ridge --version | cut -d ' ' -f 2)
# With one date for every file, the same build gives the same packages.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# stage PREFIX COMPONENT...
stage() {
  local component
  for component in "${@:2}"; do cmake --install build --strip --prefix "$1" --component "$component" >/dev/null; done
}

maintainer() {
  if [[ -n ${DEBEMAIL:-} ]]; then
    echo "${DEBFULLNAME:-The Ridge authors} <$DEBEMAIL>"
  else
    git log -1 --format='%an <%ae>' 2>/dev/null || echo "The Ridge authors <ridge@example.org>"
  fi
}

# The system supplies the shared libraries.
make_deb() {
  local debian=$work/source/debian file text
  mkdir "$work/source"
  cp -r packaging/debian "$debian"
  for file in "$debian/control" "$debian/changelog"; do
    text=$(<"$file")
    text=${text//@MAINTAINER@/"$(maintainer)"}
    text=${text//@DATE@/"$(date -uRd "@$SOURCE_DATE_EPOCH")"}
    echo "${text//@VERSION@/$version}" >"$file"
  done
  { cat LICENSE; printf '\nThe terms of the libraries that are compiled in are in third-party/.\n'; } >"$debian/copyright"
  stage "$debian/tmp/usr" command library
  copy_licences "$debian/tmp/usr/share/doc/ridge/third-party"
  (cd "$work/source" && DH_QUIET=1 DEB_RULES_REQUIRES_ROOT=no debian/rules binary >/dev/null)
  mv "$work"/ridge_*.deb "$DIST"
}

make_tarball() {
  local name=ridge-$version-linux-$(uname -m) libraries
  local tree=$work/$name
  stage "$tree" command library
  mapfile -t libraries < <(libraries_to_bundle build/ridge)
  bundle "$tree" "${libraries[@]}"
  copy_licences "$tree/share/doc/ridge/third-party" "${libraries[@]}"
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
    -czf "$DIST/$name.tar.gz" "$name"
}

# auditwheel gives the bundled libraries names of their own, so that they never replace those that Python loads.
make_wheel() {
  local libraries
  stage "$work/python" python
  mapfile -t libraries < <(libraries_to_bundle build/ridge)
  copy_licences "$work/third-party" "${libraries[@]}"
  pip wheel --quiet --disable-pip-version-check --no-build-isolation --no-deps --wheel-dir "$work/plain" \
    --config-settings cmake.source-dir=packaging/wheel --config-settings "build-dir=$work/wheel" \
    --config-settings "cmake.define.RIDGE_STAGED=$work" .
  auditwheel repair --wheel-dir "$DIST" "$work"/plain/*.whl 2>"$work/log" || { cat "$work/log" >&2; exit 1; }
}

if [[ $(build/ridge doctor || true) != *'sm_75, sm_80, sm_90'* ]]; then
  echo "warning: this build lacks CUDA kernels for some cards, and so will its packages" >&2
fi
mkdir -p "$DIST"
for kind in "$@"; do
  case $kind in
    deb) pattern='ridge_*.deb' ;;
    tarball) pattern='ridge-*.tar.gz' ;;
    wheel) pattern='ridge*.whl' ;;
    *)
      echo "There is no package '$kind'; use deb, tarball or wheel." >&2
      exit 2
      ;;
  esac
  rm -f dist/$pattern
  "make_$kind"
  du -h dist/$pattern
done
