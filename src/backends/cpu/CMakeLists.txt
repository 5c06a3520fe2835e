dunnock_room(cpu USES dunnock_backends)
