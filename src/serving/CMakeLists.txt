dunnock_room(serving USES dunnock_session)
