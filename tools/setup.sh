#!/bin/bash
# Installs what is missing, and nothing else, on Debian 12 or Ubuntu 24.04.
# Usage: tools/setup.sh build|test|sanitize|lint|arm|package|check-packages|cuda
set -euo pipefail
cd "$(dirname "$0")/.."
exec >&2

# Debian 12's default Boost is 1.74, which is too old.
BOOST_PACKAGE=libboost-dev
grep -qsx VERSION_CODENAME=bookworm /etc/os-release && BOOST_PACKAGE=libboost1.81-dev
# In "a|b" either package will do, and the first is the one to install.
readonly BUILD_PACKAGES=(
  ca-certificates ccache cmake g++ make ninja-build python3 "$BOOST_PACKAGE" libcli11-dev libedit-dev libfmt-dev
  'libcurl4-openssl-dev|libcurl4-gnutls-dev' libpcre2-dev libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev
)
readonly TEST_PACKAGES=(
  mold libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev libsimde-dev openssl fish mandoc zsh
  curl git iproute2 openmpi-bin pkgconf
)
readonly SANITIZE_PACKAGES=(clang-19 libclang-rt-19-dev llvm-19)
readonly LINT_PACKAGES=(clang-format-19 clang-tidy-19 git)
readonly PACKAGING_PACKAGES=(debhelper)
readonly PACKAGE_CHECK_PACKAGES=(debian-archive-keyring debootstrap git pkgconf)
readonly CUDA_13_DRIVER=580

has() { command -v "$1" >/dev/null; }

install_packages() {
  if ! has apt-get; then
    echo "There is no apt here. If the build fails, install your system's equivalents of: $*"
    return
  fi
  local entry status missing=() as_root=()
  for entry in "$@"; do
    status=$(dpkg-query -W -f '[${db:Status-Status}]' ${entry//|/ } 2>/dev/null || true)
    [[ $status == *'[installed]'* ]] || missing+=("${entry%%|*}")
  done
  ((${#missing[@]})) || return 0
  if [[ $(id -u) != 0 ]]; then
    has sudo || { echo "These packages are missing. As root, run: apt-get install ${missing[*]}"; exit 1; }
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One broken third-party source fails the update without harming the rest.
  "${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying with the lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends --no-remove "${missing[@]}"
}

make_venv() {
  [[ -e .venv/complete && -x .venv/bin/python ]] && return
  install_packages ca-certificates python3 python3-venv
  PATH="/usr/bin:$PATH" python3 -m venv --clear .venv
  touch .venv/complete
}

pip_install() { .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"; }

# A copy of the list in .venv records that it is installed.
install_requirements() {
  make_venv
  cmp -s "tools/requirements/$1.txt" ".venv/$1.txt" && return
  echo "Installing tools/requirements/$1.txt into .venv"
  pip_install -r "tools/requirements/$1.txt"
  cp "tools/requirements/$1.txt" .venv/
}

has_driver() {
  [[ -e /proc/driver/nvidia/version || $(PATH="$PATH:/sbin" ldconfig -p 2>/dev/null) == *libcuda.so.1* ]]
}

# Looks where cmake/Nvcc.cmake does, but for .cuda.
has_toolkit() {
  local nvcc
  nvcc=$(PATH="${CUDA_HOME:-/usr/local/cuda}/bin:/usr/local/cuda/bin:$PATH" command -v nvcc) && [[ $nvcc != */.cuda/* ]]
}

install_cuda_wheels() {
  cmp -s tools/requirements/cuda.txt .cuda/cuda.txt && return
  make_venv
  echo "Installing NVIDIA's CUDA compiler into .cuda"
  rm -rf .cuda
  # Moved into place whole, so that CMake never finds half a compiler.
  pip_install --target .cuda/partial -r tools/requirements/cuda.txt
  mv .cuda/partial/nvidia .cuda/
  rm -rf .cuda/partial
  cp tools/requirements/cuda.txt .cuda/

  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null || true)
  if [[ $driver =~ ^([0-9]+)\. ]] && ((BASH_REMATCH[1] < CUDA_13_DRIVER)); then
    echo "CUDA 13 needs driver $CUDA_13_DRIVER, and this is ${BASH_REMATCH[1]}." \
      "To use the GPU, update the driver."
  fi
}

# Ubuntu's Chromium is a snap, which a container cannot install and which cannot read /tmp. There, and where there is
# no apt, Playwright downloads its own build. Without a browser the tests of the pages are skipped.
install_browser() {
  if grep -qsx ID=debian /etc/os-release; then
    install_packages chromium
  elif ! cmp -s tools/requirements/test.txt .venv/browser.txt; then
    local libraries=()
    has apt-get && libraries=(--with-deps)
    if .venv/bin/playwright install "${libraries[@]}" --only-shell chromium; then
      cp tools/requirements/test.txt .venv/browser.txt
    else
      echo "Playwright could not install Chromium. To test the pages, set RIDGE_CHROMIUM to a Chromium or Chrome."
    fi
  fi
}

# The tests start their own HAProxy. The service that its package starts is stopped, unless it was there before.
install_haproxy() {
  PATH="$PATH:/usr/sbin" has haproxy && return
  install_packages haproxy
  has apt-get || return 0
  local as_root=()
  [[ $(id -u) == 0 ]] || as_root=(sudo)
  "${as_root[@]}" /usr/sbin/service haproxy stop || true # it has not started in most containers
  "${as_root[@]}" /usr/sbin/update-rc.d haproxy disable
}

case "${1:-}" in
  build)
    install_packages "${BUILD_PACKAGES[@]}"
    if has_driver && ! has_toolkit; then install_cuda_wheels; fi
    ;;
  test)
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
    install_requirements test
    install_browser
    install_haproxy
    # With no driver too: the virtual GPU runs the kernels' PTX.
    has_toolkit || install_cuda_wheels
    ;;
  sanitize) install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${SANITIZE_PACKAGES[@]}" ;;
  lint)
    install_packages "${LINT_PACKAGES[@]}"
    install_requirements test
    install_requirements lint
    ;;
  package)
    install_packages "${BUILD_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}"
    install_requirements package
    # With no driver too: a package serves machines that have one.
    has_toolkit || install_cuda_wheels
    ;;
  check-packages) install_packages "${PACKAGE_CHECK_PACKAGES[@]}" ;;
  arm) install_packages "${BUILD_PACKAGES[@]}" ccache g++-aarch64-linux-gnu qemu-user ;;
  cuda) install_cuda_wheels ;;
  *)
    echo "Usage: tools/setup.sh build|test|sanitize|lint|arm|package|check-packages|cuda"
    exit 2
    ;;
esac
