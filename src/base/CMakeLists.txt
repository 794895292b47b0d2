find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)
ridge_library(base PUBLIC fmt::fmt Threads::Threads PRIVATE nlohmann_json::nlohmann_json)
