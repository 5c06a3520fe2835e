dunnock_room(text USES dunnock_base PkgConfig::pcre2 PkgConfig::utf8proc)
