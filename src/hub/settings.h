#pragma once

#include <filesystem>
#include <string>

// The environment, read as huggingface_hub reads it.
namespace dunnock::hub {

std::filesystem::path cache_folder();
bool is_offline();

struct Connection {
  std::string endpoint = {};   ///< Without a final slash.
  std::string token = {};      ///< Empty for none.
  std::string ca_file = {};    ///< Empty for the system's.
  std::string ca_folder = {};  ///< Likewise.
  long connect_seconds = 0;
  long stall_seconds = 0;
};

Connection connection_settings();

}  // namespace dunnock::hub
