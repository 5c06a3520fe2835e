dunnock_room(chat USES dunnock_base PkgConfig::utf8proc)
