# Model and Session on any executor. They need no loader, so their tests build quickly under the sanitizers.
dunnock_room(sessions USES dunnock_tasks)
