// std::call_once, which every std::future uses, hands its function to libstdc++ in two thread-local variables. MinGW's
// libstdc++ emulates those, while clang uses Windows' own, so they would not link. With -femulated-tls they do, but a
// thread's variables are then freed before their destructors run. So they are defined here, with their one reader.

#include <mutex>

#if defined(__clang__) && defined(__GLIBCXX__) && defined(_GLIBCXX_HAVE_TLS)
namespace std {

__thread void* __once_callable;
__thread void (*__once_call)();

extern "C" void __once_proxy() { __once_call(); }

}  // namespace std
#endif
