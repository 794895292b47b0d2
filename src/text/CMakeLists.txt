find_package(nlohmann_json REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_library(RIDGE_PCRE2 pcre2-8 REQUIRED)
# Static, because the shared library's name differs between Debian 12 and Ubuntu 24.04.
find_library(RIDGE_UTF8PROC NAMES libutf8proc.a utf8proc REQUIRED)
find_path(RIDGE_XXHASH_HEADER xxhash.h REQUIRED)
ridge_library(text PUBLIC ridge_format
  PRIVATE nlohmann_json::nlohmann_json Boost::headers ${RIDGE_PCRE2} ${RIDGE_UTF8PROC})
