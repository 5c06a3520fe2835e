dunnock_room(tasks USES dunnock_base dunnock_sampling)
