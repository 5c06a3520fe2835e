# Model and Session on any executor. They need no loader, so their tests build quickly under the sanitizers.
dunnock_library(session USES dunnock_tasks)
