# Functions for the libraries that a package carries, and their licences. They need dpkg.

# Every Linux has glibc and GCC's runtime, and the GPU's driver must get the system's own.
readonly SYSTEM_LIBRARIES='/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+)\.so[.0-9]*)$'
# A header of each library that is compiled or linked into the executable.
readonly COMPILED_IN=(CLI/CLI.hpp boost/version.hpp fmt/core.h nlohmann/json.hpp utf8proc.h xxhash.h)

# libraries_to_bundle EXECUTABLE
libraries_to_bundle() { ldd "$1" | awk '$2 == "=>" { print $3 }' | grep -Ev "$SYSTEM_LIBRARIES"; }

# bundle PREFIX LIBRARY...
# Copies the libraries into lib/ridge, and has everything look there, wherever the prefix is moved.
bundle() {
  local file private=$1/lib/ridge
  mkdir -p "$private"
  cp --dereference "${@:2}" "$private"
  for file in "$private"/* "$1"/bin/ridge $(find "$1" -type f -name 'libridge.so*'); do
    patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to="$(dirname "$file")" "$private")" "$file"
  done
}

# dpkg knows a library under /lib or under /usr/lib, which are one folder.
package_of() {
  local path
  path=$(realpath "$1")
  { dpkg-query -S "$path" 2>/dev/null || dpkg-query -S "${path#/usr}"; } | sed -n '1s/: .*//p'
}

# copy_licences FOLDER LIBRARY...
# For these libraries and for those that are compiled in.
copy_licences() {
  local file package
  mkdir -p "$1"
  echo "These libraries are the distribution's own builds. 'apt-get source NAME=VERSION' on $(. /etc/os-release && echo "$PRETTY_NAME")" \
    "gives their sources." >"$1/SOURCES"
  for file in "${COMPILED_IN[@]/#//usr/include/}" "${@:2}"; do
    package=$(package_of "$file")
    cp "/usr/share/doc/${package%:*}/copyright" "$1/${package%:*}.txt"
    dpkg-query -W -f '${source:Package}=${source:Version}\n' "$package"
  done | sort -u >>"$1/SOURCES"
  # The texts that those files cite, where the package will not find them on the system.
  if (($# > 1)); then cp -rL /usr/share/common-licenses "$1"; fi
}
