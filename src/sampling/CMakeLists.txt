dunnock_room(sampling USES dunnock_base)
