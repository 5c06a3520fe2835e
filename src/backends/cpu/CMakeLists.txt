dunnock_room(cpu USES dunnock_formats dunnock_sampling)
