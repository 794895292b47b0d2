#!/bin/bash
# Runs SmolLM2-135M from each package in dist/, outside the checkout. Clean Debian roots need root.
# With no argument it makes the checks that cost little; docs/install.md describes them all.
# Usage: tools/packaging/check.sh [tarball|c|wheel|deb|nvrtc|git|lintian|service|source|tests ...]
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."

readonly CHECKOUT=$PWD
readonly MODEL=hf:HuggingFaceTB/SmolLM2-135M-Instruct
readonly QUESTION='What is the capital of France?'
readonly ASK=(run "$MODEL" "$QUESTION" --temp 0 -n 16)
# Python's own OpenSSL must still load beside the wheel's.
readonly CHAT="import ridge
print(ridge.Model('$MODEL').chat('$QUESTION', temperature=0, max_tokens=16).text)
import ssl"

work=$(mktemp -d -p /var/tmp ridge-packages.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
readonly ROOT=$work/root
readonly PRISTINE=${PRISTINE:-$work/pristine}

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# prints TEXT COMMAND...
prints() {
  local output
  output=$("${@:2}") || fail "${*:2}"
  [[ $output == *"$1"* ]] || fail "${*:2} printed no '$1', but: $output"
}

inside() { "$CHECKOUT/tools/packaging/clean_root.sh" run "$ROOT" "$@"; }
apt_get() { inside env DEBIAN_FRONTEND=noninteractive apt-get -yqq --no-install-recommends "$@" >/dev/null; }

# Each check gets a copy of its own, with the packages in /packages.
new_root() {
  ((EUID == 0)) || fail "a clean Debian root needs root"
  [[ -d $PRISTINE ]] || "$CHECKOUT/tools/packaging/clean_root.sh" make "$PRISTINE"
  rm -rf --one-file-system "$ROOT"
  cp -a "$PRISTINE" "$ROOT"
  if [[ -d $CHECKOUT/dist ]]; then cp -r "$CHECKOUT/dist" "$ROOT/packages"; fi
}

install_deb() { apt_get install "/packages/$(basename "$CHECKOUT"/dist/*.deb)" "$@"; }

unpack() {
  mkdir -p "$1"
  tar -C "$1" --strip-components=1 -xf "$CHECKOUT"/dist/*.tar.gz
}

check_tarball() {
  new_root
  unpack "$ROOT/opt/any folder"
  inside ln -s "/opt/any folder/bin/ridge" /usr/bin
  prints Paris inside ridge "${ASK[@]}"
  prints 'sm_75, sm_80, sm_90' inside ridge doctor
  prints 'lib/ridge/libcurl' inside ldd "/opt/any folder/lib/libridge.so"
}

check_c() {
  unpack prefix
  cp -r prefix/share/doc/ridge/examples/c example
  cmake -S example -B example/build -DCMAKE_PREFIX_PATH="$PWD/prefix" >/dev/null
  cmake --build example/build >/dev/null
  prints Paris example/build/chat "$MODEL" "$QUESTION"
  cc example/chat.c -o chat $(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs ridge)
  prints Paris env LD_LIBRARY_PATH=prefix/lib ./chat "$MODEL" "$QUESTION"
}

# install_wheel [EXTRAS]
install_wheel() {
  new_root
  apt_get install python3-venv
  inside python3 -m venv /venv
  inside /venv/bin/pip install --quiet --no-compile "/packages/$(basename "$CHECKOUT"/dist/*.whl)${1:-}"
}

check_wheel() {
  install_wheel
  prints Paris inside /venv/bin/python -c "$CHAT"
  prints Paris inside /venv/bin/ridge "${ASK[@]}"
}

check_nvrtc() {
  install_wheel '[nvrtc]'
  cp "$CHECKOUT/examples/vector_add.cu" "$ROOT"
  prints time_us inside /venv/bin/ridge sim vector_add.cu --gpu t4 --grid 4 --block 256 --json \
    --arg 'f32[1000]' --arg 'f32[1000]' --arg 'f32[1000]' --arg 1000
}

check_deb() {
  new_root
  install_deb
  prints Paris inside runuser -u ridge -- ridge "${ASK[@]}"
  prints 'models--HuggingFaceTB' ls "$ROOT/var/lib/ridge/.cache/huggingface/hub"
  prints libridge.so inside ldconfig -p
  prints perplexity inside bash -c '. /usr/share/bash-completion/completions/ridge
    COMP_WORDS=(ridge perp) COMP_CWORD=1 COMP_LINE="ridge perp" COMP_POINT=10; _ridge; echo "${COMPREPLY[@]}"'
  prints drain zcat "$ROOT/usr/share/man/man1/ridge-serve.1.gz"
  apt_get purge ridge
  local left
  left=$(find "$ROOT"/{etc,usr,var/lib} \( -name 'ridge*' -o -name 'libridge*' \))
  [[ -z $left ]] || fail "purging left $left"
  ! grep -q '^ridge:' "$ROOT"/etc/{passwd,group} || fail "purging left the user or its group"
}

# Checking the spelling of the embedded PTX would take minutes.
check_lintian() {
  lintian --allow-root --dont-check-part binaries/spelling --fail-on error,warning "$CHECKOUT"/dist/*.deb
}

# With this build's settings, the compiler's cache holds every object.
check_git() {
  setting() { sed -n "s/^$1:[A-Z]*=//p" "$CHECKOUT/build/CMakeCache.txt"; }
  /usr/bin/python3 -m venv venv
  # The cache's keys include LC_CTYPE, which Python sets where there is no locale. A unity build ran under Python too.
  local coerce=0
  [[ $(setting RIDGE_UNITY) != ON ]] || coerce=1
  PYTHONCOERCECLOCALE=$coerce CXX=$(setting CMAKE_CXX_COMPILER) SKBUILD_BUILD_DIR=build \
    SKBUILD_CMAKE_DEFINE="RIDGE_UNITY=$(setting RIDGE_UNITY);RIDGE_WERROR=$(setting RIDGE_WERROR)" \
    venv/bin/pip install --quiet --no-compile "git+file://$CHECKOUT@$(git -C "$CHECKOUT" rev-parse HEAD)"
  prints Paris venv/bin/python -c "$CHAT"
  prints Paris venv/bin/ridge "${ASK[@]}"
}

# Boots the root with a network of its own, where service_test.sh drives the unit.
check_service() {
  new_root
  install_deb systemd curl
  inside runuser -u ridge -- ridge pull "$MODEL"
  install "$CHECKOUT/tools/packaging/service_test.sh" "$ROOT/usr/local/bin"
  timeout 300 systemd-nspawn --quiet --directory "$ROOT" --private-network --register=no --keep-unit --console=passive \
    --boot 'systemd.run=/usr/local/bin/service_test.sh' systemd.run_{success,failure}_action=exit >console.log || true
  cat "$ROOT/var/log/service_test.log" || cat console.log
  prints 'The service passed.' cat "$ROOT/var/log/service_test.log"
}

# The README's way, from a clone and with no cache.
check_source() {
  new_root
  git clone --quiet "$CHECKOUT" "$ROOT/ridge"
  apt_get install make
  local start=$SECONDS
  inside make -C /ridge
  echo "make took $((SECONDS - start)) s, with the installing of its packages"
  # `make run` samples, so only the second answer is certain.
  inside make -C /ridge run "PROMPT=$QUESTION"
  prints Paris inside /ridge/build/ridge "${ASK[@]}"
}

check_tests() {
  check_source
  inside make -C /ridge test
}

(($#)) || set -- tarball c wheel deb
for check in "$@"; do
  declare -F "check_$check" >/dev/null || fail "there is no check '$check'"
  start=$SECONDS
  cd "$(mktemp -d -p "$work")"
  "check_$check"
  echo "$check passed in $((SECONDS - start)) s"
done
