dunnock_room(models USES dunnock_formats)
