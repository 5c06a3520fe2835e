dunnock_room(testing USES dunnock_session)
