find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
ridge_library(engine PUBLIC ridge_backends ridge_collectives ridge_models PRIVATE OpenSSL::Crypto)
