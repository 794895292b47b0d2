ridge_test(terminal ridge_base)
target_sources(terminal_test PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/chat/markdown.cpp)
