#include <exception>
#include <new>

#include "base/os/terminal.h"
#include "dunnock/error.h"
#include "interrupt.h"
#include "parse.h"
#include "syntax.h"
#include "terminal.h"

int main(int argc, char** argv) {
  using namespace dunnock::cli;
  constexpr int failed_status = 1;
  constexpr int usage_status = 2;

  dunnock::base::reserve_standard_streams();
  handle_signals();
  try {
    parse_and_execute({argv + 1, argv + argc});
    return interrupted() ? interrupted_status : 0;
  } catch (const UsageError& error) {
    report_error(error.what());
    return usage_status;
  } catch (const dunnock::Error& error) {
    if (error.kind() == dunnock::ErrorKind::cancelled) return interrupted() ? interrupted_status : 0;
    report_error(error.what());
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return failed_status;
}
