dunnock_library(base USES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash dunnock_utfcpp Threads::Threads)
