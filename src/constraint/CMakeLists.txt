dunnock_room(constraint USES dunnock_base PkgConfig::utf8proc)
