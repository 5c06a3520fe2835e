if(DUNNOCK_SERVER)
  dunnock_test(server USES dunnock_server dunnock_loading dunnock_conversation dunnock_serving dunnock_testing)
  target_include_directories(server_test PRIVATE ${PROJECT_SOURCE_DIR}/apps/server)
endif()
